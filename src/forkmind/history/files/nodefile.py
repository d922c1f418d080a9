"""A node as one JSON object: npm ForkMind's fields, and under `forkmind` all that those lack.

Node files, the lines of a JSONL export and spooled attempts are all in this form. The request is
written with the tokens that it came with, so that its digest holds when it is read again.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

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
_NPM_META = ("provider", "upstream", "stream", "status", "forkOf", "replayOf")


class NewerFormatError(InputError):
    def __init__(self) -> None:
        super().__init__("it was written by a newer ForkMind; upgrade ForkMind to read it")


class _Bytes(Struct, omit_defaults=True):
    """Text where the bytes are UTF-8."""

    text: str | None = None
    base64: str | None = None

    @staticmethod
    def of(data: bytes) -> "_Bytes":
        try:
            return _Bytes(text=data.decode())
        except UnicodeDecodeError:
            return _Bytes(base64=base64.b64encode(data).decode())

    def data(self) -> bytes:
        return base64.b64decode(self.base64, validate=True) if self.base64 else (self.text or "").encode()


class _Attempt(Struct, omit_defaults=True, rename="camel"):
    sending: AttemptMeta
    body: _Bytes
    original_request: _Bytes | None = None


class _Own(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    format_version: int
    key: str
    dialect: str
    created_us: Moment
    tags: list[str] = []
    unreadable_request: _Bytes | None = None
    attempts: Annotated[list[_Attempt], msgspec.Meta(min_length=1)]


class _Identity(Struct, rename="camel"):
    id: SafeId
    parent_id: SafeId | None = None


class NodeFile(NamedTuple):
    recordings: list[NewAttempt]
    tags: list[str]


def key_for(node_id: str, digest: str) -> str:
    """Imported ids are opaque: one that is not its digest's start still has to start the key."""
    return digest if digest.startswith(node_id) else f"{node_id}.{digest}"


def encode_node(
    recordings: Sequence[NewAttempt], shown: NewAttempt, children: Sequence[str] = (), tags: Sequence[str] = ()
) -> bytes:
    """`recordings` are the attempts of one node, and `shown` is the one that fills npm's fields."""
    request, attempt_meta = shown.request.body(), shown.meta
    readable = isinstance(jsontext.loads_or_text(request), dict)
    own = _Own(
        format_version=FORMAT_VERSION,
        key=shown.key,
        dialect=shown.request.dialect.name,
        created_us=shown.created_us,
        tags=list(tags),
        unreadable_request=None if readable else _Bytes.of(request),
        attempts=[
            _Attempt(one.meta, _Bytes.of(bytes(one.body)), _Bytes.of(one.original.body()) if one.original else None)
            for one in recordings
        ],
    )
    meta = {
        "provider": attempt_meta.provider,
        "upstream": attempt_meta.upstream,
        "stream": attempt_meta.stream,
        "status": attempt_meta.status,
    }
    origins = {
        name: value for name, value in (("forkOf", attempt_meta.fork_of), ("replayOf", attempt_meta.replay_of)) if value
    }
    before = {"id": shown.node_id, "parentId": shown.parent_id, "timestamp": to_iso(shown.created_us)}
    after = {
        "response": shown.outcome.response,
        "meta": meta | origins | as_object(attempt_meta.extra.get("meta")),
        "children": list(children),
        **{name: value for name, value in attempt_meta.extra.items() if name not in _NPM_FIELDS},
        OWN_FIELD: own,
    }
    return b'%s,"request":%s,%s' % (dumps(before)[:-1], request if readable else b"null", dumps(after)[1:])


def encode_run(record: RunRecord) -> bytes:
    return dumps({"run": record, OWN_FIELD: {"formatVersion": FORMAT_VERSION}})


def encode_space_file(file: SpaceFile | SessionFile) -> bytes:
    return dumps({**msgspec.structs.asdict(file), OWN_FIELD: {"formatVersion": FORMAT_VERSION}})


def decode(text: bytes, parser: RequestParser) -> NodeFile | RunRecord | SpaceFile | SessionFile:
    """Raises InputError with the reason, for the caller to put a file's name to."""
    try:
        text = jsontext.compact(text)
        fields = {name: text[start:end] for name, start, end in jsontext.members(text)}
        own = as_object(jsontext.loads(fields.get(OWN_FIELD, b"null")))
        if (as_count(own.get("formatVersion")) or 0) > FORMAT_VERSION:
            raise NewerFormatError
        if own and "run" in fields and "id" not in fields:
            return msgspec.convert(jsontext.loads(fields["run"]), RunRecord)
        if own and "id" not in fields and "space" in fields:
            return msgspec.convert(jsontext.loads(text), SpaceFile)
        if own and "id" not in fields and "session" in fields:
            return msgspec.convert(jsontext.loads(text), SessionFile)
        if "request" not in fields:
            raise InputError("it is not a node: it has no `request`")
        identity = msgspec.convert({k: jsontext.loads(fields[k]) for k in ("id", "parentId") if k in fields}, _Identity)
        if own:
            return _decode_own(identity, fields["request"], msgspec.convert(own, _Own), parser)
        return _decode_npm(identity, fields, parser)
    except NotJsonError as error:
        raise InputError(f"it is not valid JSON ({error})") from error
    except ValueError as error:
        raise InputError(f"it is not a node ({error})") from error


def _recording(
    identity: _Identity, created_us: int, request: Request, attempt_meta: AttemptMeta, body: bytes
) -> NewAttempt:
    key = key_for(identity.id, request.key_under(identity.parent_id))
    return NewAttempt(key, identity.id, identity.parent_id, created_us, request, attempt_meta, CompressedBody(body))


def _decode_own(identity: _Identity, body: bytes, own: _Own, parser: RequestParser) -> NodeFile:
    dialect = dialect_named(own.dialect)
    request = parser.parse(
        dialect, own.unreadable_request.data() if own.unreadable_request else body, own.attempts[0].sending.path
    )
    if own.key != key_for(identity.id, request.key_under(identity.parent_id)):
        raise InputError(
            "its request or parent no longer matches its key; remove its `forkmind` field to import it anew"
        )
    recordings = []
    for attempt in own.attempts:
        recordings.append(one := _recording(identity, own.created_us, request, attempt.sending, attempt.body.data()))
        if attempt.original_request:
            one.original = parser.parse(dialect, attempt.original_request.data(), attempt.sending.path)
    return NodeFile(recordings, own.tags)


def _decode_npm(identity: _Identity, fields: dict[str, bytes], parser: RequestParser) -> NodeFile:
    values: dict[str, Any] = {name: jsontext.loads(value) for name, value in fields.items()}
    meta, body = as_object(values.get("meta")), fields.get("response", b"")
    provider = as_text(meta.get("provider"))
    dialect = guess_dialect(as_object(values["request"]), as_object(values.get("response")), provider)
    extra: Json = {name: value for name, value in values.items() if name not in _NPM_FIELDS}
    if unknown := {name: value for name, value in meta.items() if name not in _NPM_META}:
        extra["meta"] = unknown
    try:
        created_us = msgspec.convert(parse_moment(datetime.fromisoformat(values.get("timestamp", ""))), Moment)
    except (TypeError, ValueError) as error:
        raise InputError("its `timestamp` is not an ISO 8601 time") from error
    attempt_meta = AttemptMeta(
        id=f"{created_us:014x}{hashlib.sha256(identity.id.encode() + body).hexdigest()[:10]}",
        started_us=created_us,
        provider=provider,
        upstream=re.sub(r"(?<=://)[^/]*@|\?.*", "", as_text(meta.get("upstream"))),
        path=dialect.paths.make(Head()),
        status=as_count(meta.get("status")),
        stream=meta.get("stream") is True,
        fork_of=as_text(meta.get("forkOf")) or None,
        replay_of=as_text(meta.get("replayOf")) or None,
        extra=extra,
    )
    return NodeFile(
        [
            _recording(
                identity, created_us, parser.parse(dialect, fields["request"], attempt_meta.path), attempt_meta, body
            )
        ],
        [],
    )
