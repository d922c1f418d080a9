"""Masking the secrets in an export. `forkmind.masking` decides what a secret is; this finds every text to look in.

It works on decoded text, since a stream or an escape can split a secret.
"""

import copy
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import msgspec
import regex

from forkmind.errors import ForkMindError
from forkmind.history.files.nodefile import key_for
from forkmind.history.pieces import Piece, text_of_document
from forkmind.history.records import AttemptMeta, NewAttempt, RunRecord
from forkmind.history.requests import Request, RequestParser
from forkmind.masking.bodies import mask_credentials, quotable_credentials
from forkmind.masking.formats import IN_TEXT
from forkmind.masking.names import SHORTEST_SECRET, is_secret_field
from forkmind.masking.patterns import compile_pattern
from forkmind.masking.rules import Rule, known_values, mask_text
from forkmind.store.packing import CompressedBody
from forkmind.wire.jsontext import as_list, as_object, dumps, loads_or_text, members

MASK = "[redacted]"

_Record = TypeVar("_Record", AttemptMeta, RunRecord)

_PATTERN_TIMEOUT_S = 10
_REMEMBERED_BYTES = 32 << 20
_REMEMBERED_BYTES_PER_ENTRY = 500
_FIELDS_WITH_TEXT = (
    "upstream",
    "path",
    "originalPath",
    "query",
    "headers",
    "responseHeaders",
    "notes",
    "extra",
    "command",
    "cwd",
    "name",
    "test",
    "http",
    "givenMasks",
)


class MaskedMessage(NamedTuple):
    """One message of a history, masked."""

    data: bytes | None  # None if that is the text that it came with.
    has_secret: bool
    credentials: frozenset[str]  # To be masked wherever else its request has them.


class _MaskedMessages:
    """The messages that were masked lately. An agent sends each again with every call, and masking is slow."""

    def __init__(self) -> None:
        self._by_context: dict[tuple[str, frozenset[str]], dict[bytes, MaskedMessage]] = {}
        self._bytes = 0

    def of(self, request: Request, redactor: "Redactor") -> list[MaskedMessage]:
        """The request's history, masked by that redactor."""
        if self._bytes > _REMEMBERED_BYTES:
            self._by_context = {}
            self._bytes = 0
        field = request.dialect.history_field
        known = self._by_context.setdefault((field, redactor.credentials), {})
        for piece in request.history:
            if piece.digest not in known:
                message = redactor.message(field, piece)
                known[piece.digest] = message
                self._bytes += len(message.data or b"") + _REMEMBERED_BYTES_PER_ENTRY
        return [known[piece.digest] for piece in request.history]


class Redactor:
    """Masks the secrets in texts, JSON values, records and attempts."""

    def __init__(self, patterns: Iterable[str], secrets: Iterable[str], *, values: Collection[str] = ()) -> None:
        """Beside the known formats, it masks the user's own `patterns`, and `secrets` whatever their format.

        `values` are masked as `secrets` are, but in one search, so there may be many.
        """
        literals = map(regex.escape, secrets)
        self._rules = [_rule_for(pattern) for pattern in (*literals, *patterns)]
        if values:
            self._rules.append(known_values(dict.fromkeys(values, MASK)))
        self._guesses = [_rule_for(pattern) for pattern in IN_TEXT]
        self._parser = RequestParser()
        self._messages = _MaskedMessages()
        self.credentials: frozenset[str] = frozenset()  # Those of one request, which it masks as well.

    def should_mask(self, secret: str, *, is_guess: bool) -> bool:
        """Is asked of each secret. A guess is one that was known only by its form or its label."""
        return True

    def text(self, text: str) -> str:
        matches = [
            *self._matches(text, self._rules, is_guess=False),
            *self._matches(text, self._guesses, is_guess=True),
        ]
        return mask_text(text, [Rule(find=lambda _: matches, mask=MASK)], join_adjacent=True)

    def _matches(self, text: str, rules: list[Rule], *, is_guess: bool) -> list[Any]:
        found = [match for rule in rules for match in rule.find(text) if match[0]]
        return [match for match in found if self.should_mask(match[0], is_guess=is_guess)]

    def value(self, value: Any, name: str = "") -> Any:
        """A JSON value, masked. `name` is that of the field that holds it."""
        if isinstance(value, dict):
            return self._object(value, name)
        if isinstance(value, list):
            return self._list(value, name)
        if is_secret_field(name, value) and self.should_mask(str(value), is_guess=True):
            return MASK
        if isinstance(value, str):
            return self.text(self.json_within(value))
        return value

    def _object(self, fields: dict[str, Any], name: str) -> dict[str, Any]:
        is_cookie_jar = name == "cookies"
        masked = {}
        for key, value in fields.items():
            if is_cookie_jar and isinstance(value, str) and len(value) >= SHORTEST_SECRET:
                value = MASK if self.should_mask(value, is_guess=True) else value
            masked[self.text(key)] = self.value(value, key)
        return masked

    def _list(self, items: list[Any], name: str) -> list[Any]:
        if name == "logprobs":  # They spell out a reply that the client sent back.
            return []
        masked = []
        item_name = name
        for item in items:
            masked.append(self.value(item, item_name))
            is_flag = isinstance(item, str) and item.startswith("--")
            item_name = item if is_flag else name  # In a command, a flag names what follows it.
        return masked

    def json_within(self, text: str) -> str:
        """Mask the fields of a string that holds JSON, as a tool's arguments do. Other strings stay as they are."""
        if not text.startswith(("{", "[")):
            return text
        document = loads_or_text(text.encode(errors="replace"))
        if not isinstance(document, dict | list):
            return text
        masked = self.value(document)
        return text if masked == document else dumps(masked).decode()

    def record(self, record: _Record) -> _Record:
        """A copy of a run's record or an attempt's meta, masked."""
        fields = msgspec.to_builtins(record)
        masked = {name: self.value(value) for name, value in fields.items() if name in _FIELDS_WITH_TEXT}
        return msgspec.convert(fields | masked, type(record))

    def attempt(self, attempt: NewAttempt) -> NewAttempt:
        """A copy of the attempt, masked. It keeps its node's id, and its reply becomes one plain document."""
        return self._also_masking(self._credentials_in(attempt.request))._attempt(attempt)

    def message(self, history_field: str, piece: Piece) -> MaskedMessage:
        """Mask one message. It is put in a request of its own, since a credential is known by its place."""
        message = loads_or_text(piece.data)
        request = {history_field: [message]}
        [masked] = self.value(self.without_credentials(request)[history_field], history_field)
        data = dumps(masked)
        return MaskedMessage(
            data=None if data == piece.data else data,
            has_secret=data != dumps(message),
            credentials=frozenset(quotable_credentials(request)),
        )

    def _credentials_in(self, request: Request) -> set[str]:
        if not _has_messages(request):
            return quotable_credentials(loads_or_text(request.body()))
        credentials = quotable_credentials(_without_history(request))
        return credentials.union(*[message.credentials for message in self._messages.of(request, self)])

    def _also_masking(self, secrets: set[str]) -> "Redactor":
        if not secrets:
            return self
        redactor = copy.copy(self)
        redactor.credentials = frozenset(secrets)
        redactor._rules = [*self._rules, known_values(dict.fromkeys(secrets, MASK))]
        return redactor

    def _attempt(self, attempt: NewAttempt) -> NewAttempt:
        request = self._request(attempt.request, attempt.meta.path)
        original = self._request(attempt.original, attempt.meta.path) if attempt.original else None
        meta = self.record(attempt.meta)
        meta.account = {}
        meta.response_headers.pop("content-encoding", None)
        if attempt.outcome.streamed:
            meta.response_headers["content-type"] = "application/json"
        return replace(
            attempt,
            key=key_for(attempt.node_id, request.key_under(attempt.parent_id)),
            request=request,
            meta=meta,
            body=CompressedBody(self._response_body(attempt)),
            original=original,
        )

    def _request(self, request: Request, path: str) -> Request:
        if _has_messages(request):
            return self._request_by_message(request, path)
        document = loads_or_text(request.body())
        body = self._body(document)
        if body == dumps(document):
            return request
        return self._parser.parse(request.dialect, body, path)

    def _request_by_message(self, request: Request, path: str) -> Request:
        """The same result as from masking the request whole, with each message masked only once."""
        rest = _without_history(request)
        masked_rest = self._body(rest)
        messages = self._messages.of(request, self)
        if masked_rest == dumps(rest) and not any(message.has_secret for message in messages):
            return request
        texts = [message.data or piece.data for message, piece in zip(messages, request.history, strict=True)]
        history_field = self.text(request.dialect.history_field)
        [place] = [member for member in members(masked_rest) if member.name == history_field]
        body = b"%s[%s]%s" % (masked_rest[: place.start], b",".join(texts), masked_rest[place.end :])
        return self._parser.parse(request.dialect, body, path)

    def _response_body(self, attempt: NewAttempt) -> bytes:
        outcome = attempt.outcome
        if outcome.response is None:
            return b""
        body = self._body(without_logprobs(outcome.response))
        if outcome.state == "incomplete" and outcome.streamed:
            return body[:-1]  # A whole document would read as complete.
        return body

    def _body(self, document: Any) -> bytes:
        if isinstance(document, str):  # The body was not JSON.
            return self.text(document).encode(errors="replace")
        return dumps(self.document(document))

    def document(self, document: Any) -> Any:
        """A decoded request, reply or event, masked."""
        return self.value(self.without_credentials(_without_context_tokens(document)))

    def without_credentials(self, document: Any) -> Any:
        return mask_credentials(document, MASK)


def _has_messages(request: Request) -> bool:
    """Whether the request's history is a list of objects, each of which can be masked on its own."""
    return bool(request.history) and all(piece.data.startswith(b"{") for piece in request.history)


def _without_history(request: Request) -> Any:
    """The request decoded, with an empty list for its history."""
    return loads_or_text(text_of_document([part for part in request.document if part is not request.history]))


def _rule_for(pattern: str) -> Rule:
    """A rule with a time limit, since the pattern may be the user's."""
    compiled = compile_pattern(pattern)

    def find(text: str) -> list[regex.Match[str]]:
        try:
            return list(compiled.finditer(text, timeout=_PATTERN_TIMEOUT_S))
        except TimeoutError:
            raise ForkMindError(f"{pattern!r} took over {_PATTERN_TIMEOUT_S} s on one text. Simplify it.") from None

    return Rule(find=find, mask=MASK)


def _without_context_tokens(document: Any) -> Any:
    """The `context` of Ollama's /api/generate is the whole exchange as token ids, which anyone can decode."""
    tokens = as_list(as_object(document).get("context"))
    if tokens and all(isinstance(token, int) for token in tokens):
        return {**document, "context": []}
    return document


def without_logprobs(value: Any) -> Any:
    """Log probabilities spell out the reply token by token, where no pattern would find a secret."""
    if isinstance(value, dict):
        return {
            name: None if name in ("logprobs", "logprobsResult") else without_logprobs(inner)
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [without_logprobs(item) for item in value]
    return value
