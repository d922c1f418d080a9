"""The requests that newer versions of Claude Code log in a transcript.

A *shape* is a system prompt with tools, and a *blob* is one message. A request names its shape, keeps the first
messages of an earlier request, and adds more by their hashes. A message that other lines already
hold has no blob.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from forkmind.reconstruct.transcripts import time_of
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text

REQUEST_LINES = ("api-request", "api-request-shape", "api-request-blob")


class LoggedRequest(NamedTuple):
    """A request as it was sent, but for its metadata and its billing block."""

    body: Json
    headers: dict[str, str]
    sent_us: int | None


class RequestLog:
    """Is given one file's lines in order, and rebuilds the requests among them."""

    def __init__(self) -> None:
        self._shapes: dict[str, Json] = {}
        self._blobs: dict[str, Json] = {}
        self._lines: dict[str, Json] = {}  # By the request's id, as is the next.
        self._blob_hashes: dict[str, list[str]] = {}
        self._not_found: set[str] = set()

    def add(self, line: Json) -> None:
        match line["type"]:
            case "api-request-shape":
                self._shapes[as_text(line.get("shapeHash"))] = as_object(line.get("shape"))
            case "api-request-blob":
                self._blobs[as_text(line.get("hash"))] = as_object(line.get("message"))
            case _:
                self._add_request(line)

    def _add_request(self, line: Json) -> None:
        request_id = as_text(line.get("id"))
        kept = as_count(line.get("keep")) or 0
        earlier = self._blob_hashes.get(as_text(line.get("base")), [])
        if request_id and kept <= len(earlier):
            self._lines[request_id] = line
            self._blob_hashes[request_id] = [*earlier[:kept], *map(as_text, as_list(line.get("tail")))]

    def request(self, request_id: str, candidates: Iterable[Json]) -> LoggedRequest | None:
        """The request, if the log has its shape. Messages without a blob are looked for among `candidates`.

        Unless every message is found, the body has none.
        """
        line = self._lines.get(request_id, {})
        shape = self._shapes.get(as_text(line.get("shapeHash")))
        if not line or not shape:
            return None
        body = {**as_object(line.get("params")), **shape}
        betas = ",".join(map(as_text, as_list(body.pop("betas", None))))
        if messages := self._messages(self._blob_hashes[request_id], candidates):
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
                self._blobs[candidate_hash] = candidate
                missing.remove(candidate_hash)
        self._not_found |= missing
        messages = [self._blobs.get(blob_hash, {}) for blob_hash in hashes]
        return messages if all(messages) else []


def _hash_of(message: Json) -> str:
    text = json.dumps(message, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _with_cache_mark(value: Any, path: list[Any], mark: Any) -> Any:
    """A copy with `cache_control` at the path, if that exists. The original is shared with other requests."""
    match value, path:
        case dict(), []:
            return {**value, "cache_control": mark}
        case dict(), [str(key), *rest] if key in value:
            return {**value, key: _with_cache_mark(value[key], rest, mark)}
        case list(), [int(index), *rest] if 0 <= index < len(value):
            return [*value[:index], _with_cache_mark(value[index], rest, mark), *value[index + 1 :]]
        case _:
            return value
