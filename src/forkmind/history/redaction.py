"""Masking secrets in an export. It works on decoded text, since a stream or an escape can split a secret."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import regex

from forkmind.errors import ForkMindError, InputError
from forkmind.history.nodefile import key_for
from forkmind.history.records import Recording, RunRecord, Sending
from forkmind.history.requests import Request, RequestParser
from forkmind.store.packing import Tape
from forkmind.wire.jsontext import dumps, loads_or_text

MASK = "[redacted]"

_Record = TypeVar("_Record", Sending, RunRecord)
_PATIENCE_S = 10
_SHORTEST_SECRET = 8
_START = r"(?<![A-Za-z0-9](?<!\\[nrt]))"  # In a tool's arguments, a line break is a backslash and a letter.
_KNOWN = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    _START + r"(?:sk|pk|rk|gsk|xai|pplx|tgp|nvapi|hf|npm|pypi|glpat|whsec|gh[pousr]|github_pat|xox[a-z])[-_][\w-]{16,}",
    _START + r"(?:AKIA|ASIA)[0-9A-Z]{16}",
    _START + r"AIza[\w-]{35}",
    _START + r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
    r"(?i:bearer|basic) \K[\w.~+/=-]{16,}",
    r"://[^/\s:@]{0,200}:\K[^/\s@]{1,200}(?=@)",
    r"""(?i:api[_-]?key|secret(?:[_-]access)?(?:[_-]key)?|token|passw(?:or)?d)\\?["']?\s?[:=]\s?\\?["']?\K[\w.~+/=!@#$%^&*-]{8,}""",
)
_SECRET_NAME = regex.compile(r"(?i)(api[_-]?key|secret|secret[_-](access[_-])?key|token|passw(or)?d)$")
_FIELDS_WITH_TEXT = (
    "upstream",
    "path",
    "query",
    "headers",
    "responseHeaders",
    "notes",
    "extra",
    "command",
    "cwd",
    "name",
    "test",
)


class Redactor:
    def __init__(self, patterns: Iterable[str], env: Mapping[str, str]) -> None:
        """The values of the environment's keys and tokens are masked too, whatever their format."""
        own = [
            regex.escape(value)
            for name, value in env.items()
            if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET
        ]
        self._patterns, self._parser = [], RequestParser()
        for pattern in (*own, *patterns, *_KNOWN):
            try:
                self._patterns.append(regex.compile(pattern))
            except regex.error as error:
                raise InputError(f"{pattern!r} is not a regular expression: {error}. Correct it.") from error

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            try:
                text = pattern.sub(lambda found: MASK if found[0] else "", text, timeout=_PATIENCE_S)
            except TimeoutError:
                raise ForkMindError(
                    f"{pattern.pattern!r} took over {_PATIENCE_S} s on one text. Simplify it."
                ) from None
        return text

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.value(inner) for inner in value]
        if not isinstance(value, str):
            return value
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name) and name != "token":  # That one is a logprob's.
            return MASK
        inner = loads_or_text(value.encode(errors="replace")) if value.startswith(("{", "[")) else None
        if isinstance(inner, dict | list) and (masked := self.value(inner)) != inner:  # As a tool's arguments are.
            value = dumps(masked).decode()
        return self.text(value)

    def record(self, record: _Record) -> _Record:
        fields = msgspec.to_builtins(record)
        masked = {name: self.value(value) for name, value in fields.items() if name in _FIELDS_WITH_TEXT}
        return msgspec.convert(fields | masked, type(record))

    def _bytes(self, value: Any) -> bytes:
        return self.text(value).encode(errors="replace") if isinstance(value, str) else dumps(self.value(value))

    def _request(self, request: Request) -> Request:
        body = self._bytes(value := loads_or_text(request.body()))
        return request if body == dumps(value) else self._parser.parse(request.dialect, body)

    def recording(self, one: Recording) -> Recording:
        """It keeps its id. Its reply becomes one document, without the log probabilities that spell it out."""
        request, outcome, sending = self._request(one.request), one.outcome, self.record(one.sending)
        sending.response_headers.pop("content-encoding", None)
        if outcome.streamed:
            sending.response_headers["content-type"] = "application/json"
        body = b"" if outcome.response is None else self._bytes(_without_logprobs(outcome.response))
        cut_short = outcome.state == "incomplete" and outcome.streamed  # A whole document would read as complete.
        key = key_for(one.node_id, request.key_under(one.parent_id))
        original = self._request(one.original) if one.original else None
        return replace(
            one,
            key=key,
            request=request,
            sending=sending,
            body=Tape(body[:-1] if cut_short else body),
            original=original,
        )


def _without_logprobs(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: None if name == "logprobs" else _without_logprobs(inner) for name, inner in value.items()}
    return list(map(_without_logprobs, value)) if isinstance(value, list) else value
