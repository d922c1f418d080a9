"""Whether two requests are the same question. Everything counts but what is named as volatile."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from forkmind.errors import InputError
from forkmind.history.clock import to_datetime
from forkmind.history.records import RunRecord
from forkmind.timetravel.jsonpath import Steps, keys_for, remove_steps, steps_of
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.jsontext import Json, NotJsonError

_MASK = "‹masked›"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}|(?:\w+day,? )?[A-Z][a-z]+ [0-9]{1,2},? [0-9]{4}"
# (what marks the text as a coding agent's own, what to mask in it). The first group, if any, is kept.
_VOLATILE_TEXT = (
    (("agentId: ",), re.compile(r"(agentId: )[0-9a-f]{7,}\b")),
    (("duration_ms: ", "agentId: "), re.compile(r"(agentId: |duration_ms: )[\w-]+")),
    (("duration_ms: ", "<usage>"), re.compile(r"(duration_ms: )[0-9]+|\ba[0-9a-f]{16}\b")),
    ((".jsonl",), re.compile(rf"()(?:/[^\s/]{{1,255}}){{0,32}}/{_UUID}(?=\.jsonl)")),
    (("Chunk ID: ",), re.compile(r"\A(Chunk ID: )\w+(?:\nWall time: [0-9.]+)?")),
    (("Wall time", "Output:"), re.compile(r"\A((?:.*\n)?Wall time:? )[0-9.]+(?= seconds\n)")),
    (("<environment_context>",), re.compile(r"(<current_date>|<cwd>)[^<]*")),
)
# Masked in prompts that a client wrote, never in what a user or a tool said.
_SETTING = re.compile(rf"([Tt]oday's date(?: is:?|:) )(?:{_DATE})|([Ww]orking directory: )\S+")
_ID_FIELDS = ("id", "call_id", "tool_call_id", "tool_use_id")


@dataclass(frozen=True)
class Masks:
    """The user's own: regular expressions for text, and paths of fields."""

    text: Sequence[str] = ()
    fields: Sequence[str] = ()


class RunEnvironment(NamedTuple):
    """Where and when a program ran, which its prompts tend to mention."""

    cwd: str
    started_us: int

    @staticmethod
    def of(run: RunRecord) -> "RunEnvironment":
        return RunEnvironment(run.cwd, run.started_us)


class Envelope(Protocol):
    """What can change an answer outside the body. Azure's path names the model."""

    @property
    def path(self) -> str: ...

    @property
    def query(self) -> str: ...

    @property
    def headers(self) -> dict[str, str]: ...


class Fingerprint(NamedTuple):
    key: bytes
    items: list[bytes]  # One digest for each message.


class Matcher:
    def __init__(
        self,
        masks: Masks,
        scenes: Sequence[RunEnvironment],
        *,
        call_ids: bool = True,
        rewrite: Callable[[str], str] = str,
    ) -> None:
        """`rewrite` is applied to every text before the masks are."""
        self._rewrite = rewrite
        try:
            self._patterns = [re.compile(pattern) for pattern in masks.text]
        except re.error as error:
            raise InputError(f"{error.pattern!r} is not a regular expression: {error}. Correct it.") from error
        self._paths = [steps_of(path) for path in masks.fields]
        self._call_ids = call_ids
        self._digests: dict[tuple[str, bytes, tuple[Steps, ...]], bytes] = {}
        folders = sorted({scene.cwd for scene in scenes if len(scene.cwd) > 1}, key=len, reverse=True)
        self._folders = re.compile("|".join(rf"{re.escape(f)}(?![\w-])" for f in folders)) if len(folders) > 1 else None
        moments = [to_datetime(scene.started_us) for scene in scenes]
        days = {moment.astimezone(zone).date().isoformat() for moment in moments for zone in (None, moment.tzinfo)}
        self._days = re.compile("|".join(days)) if len(days) > 1 else None

    def fingerprint(self, dialect: Dialect, body: bytes, envelope: Envelope) -> Fingerprint:
        """A message that was seen before is not decoded again."""
        try:
            fields, items = _split(dialect, body)
            digests = [self._item_digest(dialect, items, index) for index in range(len(items))]
        except NotJsonError:
            fields, digests = {"body": body.decode("latin-1")}, []
        return Fingerprint(
            hashlib.sha256(_digest(self._fields(dialect, fields, envelope)) + b"".join(digests)).digest(), digests
        )

    def masked(self, dialect: Dialect, body: bytes, envelope: Envelope) -> Json:
        """The request as it is compared."""
        try:
            fields, items = _split(dialect, body)
            history = [self._item(dialect, item, self._item_paths(dialect, items, at)) for at, item in enumerate(items)]
        except NotJsonError:
            fields, history = {"body": body.decode(errors="replace")}, []
        return {dialect.history_field: history, **self._fields(dialect, fields, envelope)}

    def _item_paths(self, dialect: Dialect, items: list[bytes], index: int) -> tuple[Steps, ...]:
        inside = (path for path in self._paths if path[0] in (dialect.history_field, "*"))
        return tuple(path[2:] for path in inside if path[1:2] in ((), ("*",)) or index in keys_for(path[1], items))

    def _item_digest(self, dialect: Dialect, items: list[bytes], index: int) -> bytes:
        key = (dialect.name, items[index], self._item_paths(dialect, items, index) if self._paths else ())
        if key not in self._digests:
            self._digests[key] = _digest(self._item(dialect, *key[1:]))
        return self._digests[key]

    def _item(self, dialect: Dialect, data: bytes, paths: tuple[Steps, ...]) -> Any:
        if () in paths:
            return _MASK
        item = jsontext.loads(data)
        is_system = dialect.reader.message(item).role == "system"
        for path in paths:
            remove_steps(item, path)
        return self._value(without_cache_markers(dialect.editor.strip_volatile(item)), is_system)

    def _fields(self, dialect: Dialect, fields: Json, envelope: Envelope) -> Json:
        for path in (*map(steps_of, dialect.volatile_fields), *self._paths):
            remove_steps(fields, path)
        for name in ("metadata", *(() if self._call_ids else dialect.held_fields)):
            if not fields.get(name) or name != "metadata":
                fields.pop(name, None)
        if dialect.system_field in fields:
            system = dialect.editor.strip_volatile(fields[dialect.system_field])
            fields[dialect.system_field] = self._value(system, is_system=True)
        about = {"path": envelope.path.removeprefix("/v1"), "query": envelope.query, **envelope.headers}
        masked = self._value(without_cache_markers(fields), is_system=False)
        return {**masked, **{f"({name})": value for name, value in about.items()}}

    def _value(self, value: Any, is_system: bool) -> Any:
        if isinstance(value, list):
            return [self._value(inner, is_system) for inner in value]
        if isinstance(value, dict):
            kept = {k: self._value(v, is_system) for k, v in value.items() if self._call_ids or k not in _ID_FIELDS}
            if isinstance(kept.get("properties"), dict) and len(kept["properties"]) > 1:
                kept["(order of properties)"] = ", ".join(kept["properties"])  # A model fills them in this order.
            return kept
        return self._text(value, is_system) if isinstance(value, str) else value

    def _text(self, text: str, is_system: bool) -> str:
        text = self._rewrite(text)
        for pattern in self._patterns:
            text = pattern.sub(lambda found: _MASK if found[0] else "", text)
        for words, pattern in _VOLATILE_TEXT:
            if all(word in text for word in words):
                text = pattern.sub(lambda found: (found[1] or "") + _MASK, text)
        if is_system or "<system-reminder>" in text:
            text = _SETTING.sub(lambda found: (found[1] or found[2]) + _MASK, text)
        if self._folders:
            text = self._folders.sub(_MASK, text)
        return self._days.sub(_MASK, text) if is_system and self._days else text


def _split(dialect: Dialect, body: bytes) -> tuple[Json, list[bytes]]:
    text = jsontext.compact(body)
    fields: Json = {}
    items: list[bytes] = []
    for name, start, end in jsontext.members(text):
        if name == dialect.history_field and text.startswith(b"[", start):
            items = jsontext.elements(memoryview(text)[start:end])
        else:
            fields[name] = jsontext.loads(text[start:end])
    return fields, items


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
