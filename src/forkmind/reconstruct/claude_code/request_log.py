"""The requests that newer versions of Claude Code log in a transcript.

A *shape* is a system prompt with tools, and a *blob* is one message. A request names its shape, keeps the first
messages of an earlier request, and adds more by their hashes. A message that other lines already
hold has no blob.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from forkmind.reconstruct.spool import Spool, SpooledJson, load_all
from forkmind.reconstruct.transcripts import time_of
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text

REQUEST_LINES = ("api-request", "api-request-shape", "api-request-blob")


class LoggedRequest(NamedTuple):
    """A request as it was sent, but for its metadata and its billing block."""

    body: Json
    headers: dict[str, str]
    sent_us: int | None


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class _RequestLine:
    """A request's line. Its messages are the first `kept` of its base, and then those with the hashes in `tail`."""

    line: SpooledJson
    base: "_RequestLine | None"
    kept: int
    tail: list[str]

    def message_hashes(self) -> list[str]:
        tails = [self.tail]
        missing = self.kept
        earlier = self.base
        while earlier and missing:
            if missing > earlier.kept:
                tails.append(earlier.tail[: missing - earlier.kept])
                missing = earlier.kept
            earlier = earlier.base
        return [blob_hash for tail in reversed(tails) for blob_hash in tail]


class RequestLog:
    """Is given one file's lines in order, and rebuilds the requests among them."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._shapes: dict[str, SpooledJson] = {}
        self._blobs: dict[str, SpooledJson] = {}
        self._requests: dict[str, _RequestLine] = {}  # By their ids.
        self._not_found: set[str] = set()

    def add(self, line: Json) -> None:
        match line["type"]:
            case "api-request-shape":
                if shape := as_object(line.get("shape")):
                    self._shapes[as_text(line.get("shapeHash"))] = self._spool.put(shape)
            case "api-request-blob":
                if message := as_object(line.get("message")):
                    self._blobs[as_text(line.get("hash"))] = self._spool.put(message)
            case _:
                self._add_request(line)

    def _add_request(self, line: Json) -> None:
        request_id = as_text(line.get("id"))
        kept = as_count(line.get("keep")) or 0
        base = self._requests.get(as_text(line.get("base")))
        messages_of_base = base.kept + len(base.tail) if base else 0
        if request_id and kept <= messages_of_base:
            tail = list(map(as_text, as_list(line.get("tail"))))
            self._requests[request_id] = _RequestLine(line=self._spool.put(line), base=base, kept=kept, tail=tail)

    def request(self, request_id: str, candidates: Iterable[Json]) -> LoggedRequest | None:
        """The request, if the log has its shape. Messages without a blob are looked for among `candidates`.

        Unless every message is found, the body has none.
        """
        request = self._requests.get(request_id)
        if request is None:
            return None
        line = request.line.load()
        shape = self._shapes.get(as_text(line.get("shapeHash")))
        if shape is None:
            return None
        body = {**as_object(line.get("params")), **shape.load()}
        betas = ",".join(map(as_text, as_list(body.pop("betas", None))))
        if messages := self._messages(request.message_hashes(), candidates):
            body["messages"] = messages
        for mark in as_objects(line.get("cacheControl")):
            body = _with_cache_mark(body, as_list(mark.get("path")), mark.get("value"))
        return LoggedRequest(body=body, headers={"anthropic-beta": betas} if betas else {}, sent_us=time_of(line))

    def _messages(self, hashes: list[str], candidates: Iterable[Json]) -> list[Json]:
        missing = set(hashes) - self._blobs.keys() - self._not_found
        for candidate in candidates:
            if not missing:
                break
            if (candidate_hash := _hash_of(candidate)) in missing:
                self._blobs[candidate_hash] = self._spool.put(candidate)
                missing.remove(candidate_hash)
        self._not_found |= missing
        if not all(blob_hash in self._blobs for blob_hash in hashes):
            return []
        return load_all(self._blobs[blob_hash] for blob_hash in hashes)


def _hash_of(message: Json) -> str:
    text = json.dumps(message, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _with_cache_mark(value: Any, path: list[Any], mark: Any) -> Any:
    """A copy with `cache_control` at the path, if that exists."""
    match value, path:
        case dict(), []:
            return {**value, "cache_control": mark}
        case dict(), [str(key), *rest] if key in value:
            return {**value, key: _with_cache_mark(value[key], rest, mark)}
        case list(), [int(index), *rest] if 0 <= index < len(value):
            return [*value[:index], _with_cache_mark(value[index], rest, mark), *value[index + 1 :]]
        case _:
            return value
