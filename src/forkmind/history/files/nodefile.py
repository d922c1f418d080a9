"""A node as one JSON object: npm ForkMind's fields, and under `forkmind` all that those lack.

Node files, the lines of a JSONL export and spooled attempts are all in this form. The request is
written with the tokens that it came with, so that its digest holds when it is read again. If another program
has sorted its keys or respelled its values, a second digest, of its content alone, tells that from an edit.

Runs, spaces and sessions are objects of their own, which `decode` tells apart from nodes.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Struct

from forkmind.errors import InputError
from forkmind.history.clock import parse_moment, to_iso
from forkmind.history.files.spacefile import SessionFile, SpaceFile
from forkmind.history.records import AttemptMeta, Moment, NewAttempt, RunRecord, SafeId
from forkmind.history.requests import Request, RequestParser
from forkmind.store.packing import CompressedBody
from forkmind.wire import jsontext
from forkmind.wire.dialects import dialect_named, guess_dialect
from forkmind.wire.jsontext import Json, NotJsonError, as_count, as_object, as_text, dumps
from forkmind.wire.neutral import Head

FORMAT_VERSION = 1
TEAM_MIRROR_MARK = ".mirrors-postgresql"  # An empty file in nodes/, which keeps them from becoming a second history.
OWN_FIELD = "forkmind"

_NPM_FIELDS = ("id", "parentId", "timestamp", "request", "response", "meta", "children")
_NPM_META_FIELDS = ("provider", "upstream", "stream", "status", "forkOf", "replayOf")
_LOGIN_OR_QUERY = r"(?<=://)[^/]*@|\?.*"


class NewerFormatError(InputError):
    """A file's format version is newer than this code."""

    def __init__(self) -> None:
        super().__init__("it was written by a newer ForkMind; upgrade ForkMind to read it")


class _EncodedBytes(Struct, omit_defaults=True):
    """Bytes in JSON: as text if they are UTF-8, and otherwise in base64."""

    text: str | None = None
    base64: str | None = None

    @staticmethod
    def of(data: bytes) -> "_EncodedBytes":
        try:
            return _EncodedBytes(text=data.decode())
        except UnicodeDecodeError:
            return _EncodedBytes(base64=base64.b64encode(data).decode())

    def data(self) -> bytes:
        if self.base64:
            return base64.b64decode(self.base64, validate=True)
        return (self.text or "").encode()


class _AttemptFields(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """One attempt in a node file."""

    meta: AttemptMeta = msgspec.field(name="sending")
    body: _EncodedBytes
    original_request: _EncodedBytes | None = None


class _OwnFields(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """What a node file has under `forkmind`."""

    format_version: int
    key: str
    content_digest: str | None = None
    dialect: str
    created_us: Moment
    tags: list[str] = []
    unreadable_request: _EncodedBytes | None = None  # A request that is not a JSON object.
    attempts: Annotated[list[_AttemptFields], msgspec.Meta(min_length=1)]


class _NodeIds(Struct, rename="camel"):
    """A node's id and its parent's, checked because ids become file names."""

    id: SafeId
    parent_id: SafeId | None = None


class NodeFile(NamedTuple):
    """One node as read from a file, ready to be stored."""

    attempts: list[NewAttempt]
    tags: list[str]


FileRecord = NodeFile | RunRecord | SpaceFile | SessionFile


def key_for(node_id: str, digest: str) -> str:
    """Return a node's key, which always starts with its id. An imported id is opaque, and may not start the digest."""
    if digest.startswith(node_id):
        return digest
    return f"{node_id}.{digest}"


def encode_node(
    attempts: Sequence[NewAttempt], shown: NewAttempt, children: Sequence[str] = (), tags: Sequence[str] = ()
) -> bytes:
    """Encode one node with its attempts. `shown` is the attempt that fills npm ForkMind's fields."""
    request = shown.request.body()
    is_readable = isinstance(jsontext.loads_or_text(request), dict)
    own_fields = _OwnFields(
        format_version=FORMAT_VERSION,
        key=shown.key,
        content_digest=_content_digest(request, shown.parent_id) if is_readable else None,
        dialect=shown.request.dialect.name,
        created_us=shown.created_us,
        tags=list(tags),
        unreadable_request=None if is_readable else _EncodedBytes.of(request),
        attempts=[_attempt_fields(attempt) for attempt in attempts],
    )
    imported_fields = {name: value for name, value in shown.meta.extra.items() if name not in _NPM_FIELDS}
    before_request = {"id": shown.node_id, "parentId": shown.parent_id, "timestamp": to_iso(shown.created_us)}
    after_request = {
        "response": shown.outcome.response,
        "meta": _npm_meta(shown.meta),
        "children": list(children),
        **imported_fields,
        OWN_FIELD: own_fields,
    }
    # The request's own bytes go between the two, since encoding it again could change its tokens.
    opening = dumps(before_request).removesuffix(b"}")
    ending = dumps(after_request).removeprefix(b"{")
    request_json = request if is_readable else b"null"
    return b'%s,"request":%s,%s' % (opening, request_json, ending)


def _content_digest(request: bytes, parent_id: str | None) -> str | None:
    """A digest of a request and its parent, whatever the order of keys and the spelling of strings and numbers.

    None for a request that only the standard library reads, such as one with a lone surrogate.
    """
    try:
        content = msgspec.json.Decoder(float_hook=_number).decode(request)
        return hashlib.sha256(msgspec.json.encode([content, parent_id], order="sorted")).hexdigest()
    except (ValueError, RecursionError):
        return None


def _number(token: str) -> int | float:
    """Many programs write 1.0 as 1."""
    number = float(token)
    return int(number) if number.is_integer() else number


def _attempt_fields(attempt: NewAttempt) -> _AttemptFields:
    original = _EncodedBytes.of(attempt.original.body()) if attempt.original else None
    return _AttemptFields(meta=attempt.meta, body=_EncodedBytes.of(bytes(attempt.body)), original_request=original)


def _npm_meta(meta: AttemptMeta) -> Json:
    fields: Json = {"provider": meta.provider, "upstream": meta.upstream, "stream": meta.stream, "status": meta.status}
    if meta.fork_of:
        fields["forkOf"] = meta.fork_of
    if meta.replay_of:
        fields["replayOf"] = meta.replay_of
    return fields | as_object(meta.extra.get("meta"))


def encode_run(record: RunRecord) -> bytes:
    return dumps({"run": record, OWN_FIELD: {"formatVersion": FORMAT_VERSION}})


def encode_space_file(file: SpaceFile | SessionFile) -> bytes:
    return dumps({**msgspec.structs.asdict(file), OWN_FIELD: {"formatVersion": FORMAT_VERSION}})


def decode(text: bytes, parser: RequestParser) -> FileRecord:
    """Decode one record of any kind. Raises InputError with the reason, for the caller to put a file's name to."""
    try:
        return _decode(jsontext.compact(text), parser)
    except NotJsonError as error:
        raise InputError(f"it is not valid JSON ({error})") from error
    except ValueError as error:
        raise InputError(f"it is not a node ({error})") from error


def _decode(text: bytes, parser: RequestParser) -> FileRecord:
    raw_fields = {name: text[start:end] for name, start, end in jsontext.members(text)}
    own_fields = as_object(jsontext.loads(raw_fields.get(OWN_FIELD, b"null")))
    version = as_count(own_fields.get("formatVersion")) or 0
    if version > FORMAT_VERSION:
        raise NewerFormatError

    if own_fields and "id" not in raw_fields:
        if "run" in raw_fields:
            return msgspec.convert(jsontext.loads(raw_fields["run"]), RunRecord)
        if "space" in raw_fields:
            return msgspec.convert(jsontext.loads(text), SpaceFile)
        if "session" in raw_fields:
            return msgspec.convert(jsontext.loads(text), SessionFile)

    if "request" not in raw_fields:
        raise InputError("it is not a node: it has no `request`")
    id_fields = {name: jsontext.loads(raw_fields[name]) for name in ("id", "parentId") if name in raw_fields}
    ids = msgspec.convert(id_fields, _NodeIds)
    if own_fields:
        return _decode_own_node(ids, raw_fields, msgspec.convert(own_fields, _OwnFields), parser)
    return _decode_npm_node(ids, raw_fields, parser)


def _decode_own_node(ids: _NodeIds, raw_fields: dict[str, bytes], own: _OwnFields, parser: RequestParser) -> NodeFile:
    """Read a node that this ForkMind wrote. Of npm ForkMind's fields, only the ids and the request count."""
    dialect = dialect_named(own.dialect)
    request_body = own.unreadable_request.data() if own.unreadable_request else raw_fields["request"]
    request = parser.parse(dialect, request_body, own.attempts[0].meta.path)
    if own.key != _key_of(ids, request) and not _is_only_respelled(ids, raw_fields, own):
        raise InputError(
            "its request or parent no longer matches its key; remove its `forkmind` field to import it anew"
        )
    attempts = []
    for fields in own.attempts:
        attempt = _new_attempt(ids, own.created_us, request, fields.meta, fields.body.data())
        if fields.original_request:
            attempt.original = parser.parse(dialect, fields.original_request.data(), fields.meta.path)
        attempts.append(attempt)
    return NodeFile(attempts=attempts, tags=own.tags)


def _is_only_respelled(ids: _NodeIds, raw_fields: dict[str, bytes], own: _OwnFields) -> bool:
    """Whether a node that does not match its key still has the content that it was exported with."""
    if own.unreadable_request or not own.key.startswith(ids.id):
        return False
    if own.content_digest:
        return own.content_digest == _content_digest(raw_fields["request"], ids.parent_id)
    # Without that digest an edit cannot be told apart. ForkMind never writes these fields in sorted order.
    return list(raw_fields) == sorted(raw_fields)


def _decode_npm_node(ids: _NodeIds, raw_fields: dict[str, bytes], parser: RequestParser) -> NodeFile:
    """Read a node that npm ForkMind wrote. It has one attempt, and does not say its dialect."""
    fields = {name: jsontext.loads(value) for name, value in raw_fields.items()}
    npm_meta = as_object(fields.get("meta"))
    response_body = raw_fields.get("response", b"")
    provider = as_text(npm_meta.get("provider"))
    dialect = guess_dialect(as_object(fields["request"]), as_object(fields.get("response")), provider)
    created_us = _created_us(fields)
    # The same file always gives the same attempt id, so that importing it twice adds nothing.
    content_hash = hashlib.sha256(ids.id.encode() + response_body).hexdigest()[:10]
    meta = AttemptMeta(
        id=f"{created_us:014x}{content_hash}",
        started_us=created_us,
        provider=provider,
        upstream=re.sub(_LOGIN_OR_QUERY, "", as_text(npm_meta.get("upstream"))),
        path=dialect.paths.make(Head()),
        status=as_count(npm_meta.get("status")),
        stream=npm_meta.get("stream") is True,
        fork_of=as_text(npm_meta.get("forkOf")) or None,
        replay_of=as_text(npm_meta.get("replayOf")) or None,
        extra=_unknown_fields(fields, npm_meta),
    )
    request = parser.parse(dialect, raw_fields["request"], meta.path)
    attempt = _new_attempt(ids, created_us, request, meta, response_body)
    return NodeFile(attempts=[attempt], tags=[])


def _created_us(fields: Json) -> int:
    try:
        timestamp = datetime.fromisoformat(fields.get("timestamp", ""))
        created_us: int = msgspec.convert(parse_moment(timestamp), Moment)
    except (TypeError, ValueError) as error:
        raise InputError("its `timestamp` is not an ISO 8601 time") from error
    return created_us


def _unknown_fields(fields: Json, npm_meta: Json) -> Json:
    """Return the fields that mean nothing here. They are kept, so that an export can write them again."""
    unknown = {name: value for name, value in fields.items() if name not in _NPM_FIELDS}
    unknown_meta = {name: value for name, value in npm_meta.items() if name not in _NPM_META_FIELDS}
    if unknown_meta:
        unknown["meta"] = unknown_meta
    return unknown


def _key_of(ids: _NodeIds, request: Request) -> str:
    return key_for(ids.id, request.key_under(ids.parent_id))


def _new_attempt(ids: _NodeIds, created_us: int, request: Request, meta: AttemptMeta, body: bytes) -> NewAttempt:
    return NewAttempt(
        key=_key_of(ids, request),
        node_id=ids.id,
        parent_id=ids.parent_id,
        created_us=created_us,
        request=request,
        meta=meta,
        body=CompressedBody(body),
    )
