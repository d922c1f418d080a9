"""Deciding whether two requests ask the same question. A rerun serves a recorded answer only if they do.

`Matcher.fingerprint` masks what is volatile in a request and hashes the rest. Two requests match when their keys are
equal. Everything counts, except:

- the order of fields, unless they are a schema's properties;
- cache markers, and what the dialect names as volatile;
- the text that `volatile_text.py` masks;
- in a request from Claude Code or Codex, what that client varies, as `coding_agents.py` and the dialect know it;
- the fields that the user names.
"""

import copy
import hashlib
import json
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from forkmind.history.records import RunRecord
from forkmind.timetravel.jsonpath import Steps, keys_for, remove_paths, steps_of
from forkmind.timetravel.matching.coding_agents import CodingAgent, coding_agent_of
from forkmind.timetravel.matching.protocol_fields import remove_cache_markers, remove_ids
from forkmind.timetravel.volatile_text import MASK, TextMasker
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, NotJsonError, as_text
from forkmind.wire.neutral import ToolCall

_WHOLE_MESSAGE: Steps = ()  # As a path inside a message.
_LONGEST_KEPT_TEXT = 2048  # In bytes.


@dataclass(frozen=True)
class Masks:
    """What the user wants ignored: regular expressions for text, and paths of fields."""

    text: Sequence[str] = ()
    fields: Sequence[str] = ()
    received: Sequence[str] = ()  # Regular expressions that came with a shared run, and get only so much time.


class RunEnvironment(NamedTuple):
    """Where and when a program ran, which its prompts tend to mention."""

    cwd: str
    started_us: int

    @staticmethod
    def of(run: RunRecord) -> "RunEnvironment":
        return RunEnvironment(run.cwd, run.started_us)


class Envelope(Protocol):
    """The parts of a call, outside its body, that can change the answer. Some paths name the model."""

    @property
    def path(self) -> str: ...

    @property
    def query(self) -> str: ...

    @property
    def headers(self) -> dict[str, str]: ...


class Fingerprint(NamedTuple):
    """A request, reduced to what matching compares."""

    key: bytes  # Equal for two requests that match.
    message_digests: list[bytes]  # These show how near two requests are when they do not match.


class _AnsweredCall(NamedTuple):
    """The tool call that a result answers."""

    id: str
    tool: str
    number: int  # Among all the calls in the request, from 1.


class _ToolUse(NamedTuple):
    """The calls that one message makes, and the ids of those that it answers."""

    calls: list[ToolCall]
    answered_ids: list[str]


class _PlacedMessage(NamedTuple):
    """A message's JSON text, with all else in its request that decides how it is masked."""

    text: bytes
    agent: CodingAgent | None
    answered: tuple[_AnsweredCall, ...]
    ignored_paths: tuple[Steps, ...]


class Matcher:
    """Makes the fingerprints of requests. Only fingerprints from one matcher can be compared."""

    def __init__(
        self,
        masks: Masks,
        environments: Sequence[RunEnvironment],
        *,
        call_ids: bool = True,
        rewrite: Callable[[str], str] = str,
    ) -> None:
        """`environments` are those of the runs that are compared. Where their folders or dates differ, both are masked.

        Without `call_ids`, the ids that a provider made up do not count. `rewrite` is applied to every text before
        the masks are.
        """
        self._text_masker = TextMasker(
            patterns=masks.text,
            received=masks.received,
            folders=[environment.cwd for environment in environments],
            start_times_us=[environment.started_us for environment in environments],
            rewrite=rewrite,
        )
        self._ignored_paths = [steps_of(path) for path in masks.fields]
        self._call_ids_count = call_ids
        # Each request repeats the messages of the one before it, so their digests are kept.
        self._message_digests: dict[Hashable, bytes] = {}
        self._tool_uses: dict[tuple[str, bytes], _ToolUse] = {}

    def also_masking(self, patterns: Sequence[str]) -> "Matcher":
        """The matcher that the user would get by naming these regular expressions too."""
        wider = copy.copy(self)
        wider._text_masker = self._text_masker.with_patterns(patterns)
        wider._message_digests = {}
        return wider

    def fingerprint(self, dialect: Dialect, body: bytes, envelope: Envelope) -> Fingerprint:
        """Hash the request without what is volatile. A body that is not JSON matches only the same bytes."""
        try:
            fields, messages = _split(dialect, body)
            message_digests = [
                self._message_digest(dialect, message) for message in self._place(dialect, fields, messages)
            ]
        except NotJsonError:
            fields = {"body": body.decode("latin-1")}
            message_digests = []
        fields_digest = _digest(self._masked_fields(dialect, fields, envelope))
        key = hashlib.sha256(fields_digest + b"".join(message_digests)).digest()
        return Fingerprint(key, message_digests)

    def masked(self, dialect: Dialect, body: bytes, envelope: Envelope) -> Json:
        """The request as it is compared, for showing where two requests differ."""
        try:
            fields, messages = _split(dialect, body)
            history = [self._masked_message(dialect, message) for message in self._place(dialect, fields, messages)]
        except NotJsonError:
            fields = {"body": body.decode(errors="replace")}
            history = []
        return {dialect.history_field: history, **self._masked_fields(dialect, fields, envelope)}

    def _place(self, dialect: Dialect, fields: Json, messages: list[bytes]) -> list[_PlacedMessage]:
        agent = coding_agent_of(fields)
        answered_by_message: list[tuple[_AnsweredCall, ...]] = [()] * len(messages)
        if agent or not self._call_ids_count:
            answered_by_message = self._answered_calls(dialect, messages)
        return [
            _PlacedMessage(
                text=messages[index],
                agent=agent,
                answered=answered,
                ignored_paths=self._ignored_paths_in(dialect, messages, index),
            )
            for index, answered in enumerate(answered_by_message)
        ]

    def _answered_calls(self, dialect: Dialect, messages: list[bytes]) -> list[tuple[_AnsweredCall, ...]]:
        """For each message, the calls that it answers. Ids can repeat, so an id stands for its latest call."""
        latest: dict[str, _AnsweredCall] = {}
        number = 0
        answered_by_message = []
        for text in messages:
            calls, answered_ids = self._tool_use(dialect, text)
            for call in calls:
                number += 1
                call_id = call.id or ""
                latest[call_id] = _AnsweredCall(id=call_id, tool=call.name, number=number)
            answered_by_message.append(tuple(latest[call_id] for call_id in answered_ids if call_id in latest))
        return answered_by_message

    def _tool_use(self, dialect: Dialect, text: bytes) -> _ToolUse:
        cache_key = (dialect.name, _short_key(text))
        if cache_key not in self._tool_uses:
            message = jsontext.loads(text)
            calls = [part for part in dialect.reader.message(message).parts if isinstance(part, ToolCall)]
            answered_ids = [as_text(slot.call_id) for slot in dialect.editor.results([message])]
            self._tool_uses[cache_key] = _ToolUse(calls, answered_ids)
        return self._tool_uses[cache_key]

    def _message_digest(self, dialect: Dialect, message: _PlacedMessage) -> bytes:
        """The digest of one message. A message that was seen before is not decoded again."""
        text, agent, answered, ignored_paths = message
        cache_key = (dialect.name, _short_key(text), agent, answered, ignored_paths)
        if cache_key not in self._message_digests:
            self._message_digests[cache_key] = _digest(self._masked_message(dialect, message))
        return self._message_digests[cache_key]

    def _ignored_paths_in(self, dialect: Dialect, messages: list[bytes], index: int) -> tuple[Steps, ...]:
        """The user's paths that lead into this message, from there on: `messages.0.name` gives `name`."""
        inner_paths = []
        for path in self._ignored_paths:
            if path[0] not in (dialect.history_field, "*"):
                continue
            names_every_message = len(path) == 1 or path[1] == "*"
            if names_every_message or index in keys_for(path[1], messages):
                inner_paths.append(path[2:])
        return tuple(inner_paths)

    def _masked_message(self, dialect: Dialect, placed: _PlacedMessage) -> Any:
        if _WHOLE_MESSAGE in placed.ignored_paths:
            return MASK
        message = jsontext.loads(placed.text)
        role = dialect.reader.message(message).role
        remove_paths(message, placed.ignored_paths)
        if isinstance(message, dict):
            remove_cache_markers(message)
            if placed.agent:
                placed.agent.mask_message(dialect, message, role, {call.id: call.tool for call in placed.answered})
            if not self._call_ids_count:
                remove_ids(dialect, message, {call.id: call.number for call in placed.answered})
            if placed.agent:
                message = dialect.editor.strip_volatile(message)
        return self._masked_value(message, is_system=role == "system")

    def _masked_fields(self, dialect: Dialect, fields: Json, envelope: Envelope) -> Json:
        """All of a request but its messages. The envelope's parts are named in brackets, such as `(path)`."""
        agent = coding_agent_of(fields)
        self._remove_ignored_fields(dialect, fields)
        remove_cache_markers(fields)
        for name in fields.keys() & dialect.system_fields:
            system = fields[name]
            if agent:
                system = agent.mask_system_field(dialect.editor.strip_volatile(system))
            fields[name] = self._masked_value(system, is_system=True)
        masked: Json = self._masked_value(fields, is_system=False)

        outside_body = {"path": envelope.path.removeprefix("/v1"), "query": envelope.query, **envelope.headers}
        for name, value in outside_body.items():
            masked[f"({name})"] = value
        return masked

    def _remove_ignored_fields(self, dialect: Dialect, fields: Json) -> None:
        remove_paths(fields, [*map(steps_of, dialect.volatile_fields), *self._ignored_paths])
        if not fields.get("metadata"):  # It may have held only what was just removed.
            fields.pop("metadata", None)
        if not self._call_ids_count:
            for name in dialect.held_fields:  # They hold the id of a response or a conversation.
                fields.pop(name, None)

    def _masked_value(self, value: Any, is_system: bool) -> Any:
        """A copy of any JSON value, with every text in it masked."""
        if isinstance(value, str):
            return self._text_masker.mask(value, is_system)
        if isinstance(value, list):
            return [self._masked_value(element, is_system) for element in value]
        if isinstance(value, dict):
            return self._masked_object(value, is_system)
        return value

    def _masked_object(self, fields: Json, is_system: bool) -> Json:
        masked = {name: self._masked_value(value, is_system) for name, value in fields.items()}
        # A digest ignores the order of fields, but a model fills in a schema's properties in their order.
        properties = masked.get("properties")
        if isinstance(properties, dict) and len(properties) > 1:
            masked["(order of properties)"] = ", ".join(properties)
        return masked


def _split(dialect: Dialect, body: bytes) -> tuple[Json, list[bytes]]:
    """A request's other fields, decoded, and the JSON text of each of its messages."""
    text = jsontext.compact(body)
    fields: Json = {}
    messages: list[bytes] = []
    for name, start, end in jsontext.members(text):
        if name == dialect.history_field and text.startswith(b"[", start):
            messages = jsontext.elements(memoryview(text)[start:end])
        else:
            fields[name] = jsontext.loads(text[start:end])
    return fields, messages


def _short_key(text: bytes) -> bytes:
    """What a message is remembered by. A long one is not kept, or a run's screenshots would all stay in memory."""
    return text if len(text) <= _LONGEST_KEPT_TEXT else hashlib.sha256(text).digest()


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
