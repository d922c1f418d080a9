"""Masking secrets in an export. It works on decoded text, since a stream or an escape can split a secret."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import regex

from forkmind.errors import ForkMindError, InputError
from forkmind.history.files.nodefile import key_for
from forkmind.history.records import AttemptMeta, NewAttempt, RunRecord
from forkmind.history.requests import Request, RequestParser
from forkmind.settings import SHORTEST_SECRET
from forkmind.store.packing import CompressedBody
from forkmind.wire.jsontext import dumps, loads_or_text

MASK = "[redacted]"

_Record = TypeVar("_Record", AttemptMeta, RunRecord)
_PATIENCE_S = 10
_START = r"(?<![A-Za-z0-9](?<!\\[nrt]))"  # In a tool's arguments, a line break is a backslash and a letter.
_NOT_WORDS = r"(?![a-z]{1,12}(?:[-_][a-z]{1,12})+(?![\w-]))"  # As in hf_hub_download_to_cache.
_PASSWORD = r"(?:passw(?:or)?d|passphrase|(?-i:_PASS))"
_KEY = r"(?:(?:api|access|account|private|secret)[_-]?key|secret|token|(?-i:_KEY))"
_GETS = r"""\\?["']?[ \t]{0,40}(?:=>|:=|=|:)[ \t]{0,40}"""
_NOT_CODE = r"(?![A-Za-z_.]{1,200}[(\[]|(?i:none|null|true|false|string)\b)"
_NOT_PROSE = r"(?!(?<= )[A-Za-z]{1,7} [a-z])"
_BARE = r"[\w.~+/!@#$%^&*-][\w.~+/=!@#$%^&*?|:-]"


def _assigned(name: str, shortest: int) -> str:
    named = rf"(?:(?i:{name}){_GETS}|--[a-z-]{{0,40}}{name} (?!-))"
    quoted = rf"""\\?(["'])(?![), ])\K(?:(?!\\?\1)(?:\\.|[^\\\n])){{{shortest},500}}(?=\\?\1)"""
    return rf"""{named}(?:{quoted}|\\?["']?\K{_NOT_CODE}{_NOT_PROSE}{_BARE}{{{shortest - 1},}})"""


_KNOWN = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|\Z)",
    _START + r"(?:sk|gsk|pplx|tgp|nvapi|glpat|whsec|gh[pousr]|github_pat|xox[a-z])[-_][\w-]{16,}",
    _START + r"(?:lsv2_[ps][tk]|tvly|csk|pcsk|GOCSPX|dop_v1|xapp)[-_][\w-]{16,}",
    _START + r"(?:ABSK[\w+/=]{40,}|dapi[0-9a-f]{32}|SG\.[\w-]{16,}\.[\w-]{16,})",
    r"[?&]key=\K[\w.~%-]{16,}",
    _START + r"(?:pk|rk|xai|hf|npm|pypi|r8|fw)[-_]" + _NOT_WORDS + r"[\w-]{16,}",
    _START + r"(?:AKIA|ASIA)[0-9A-Z]{16}",
    _START + r"(?:AIza[\w-]{35}|ya29\.[\w-]{20,})",
    _START + r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
    rf"""(?i:authorization{_GETS}\\?["']?(?:bearer|basic|token)) \K[\w.~+/=-]{{8,}}""",
    r"(?i:bearer|basic) \K(?![A-Za-z][a-z]{1,20}(?:-[a-z]{1,20})*\.?(?![\w.~+/=-]))[\w.~+/=-]{16,}",
    r"""://[^/\s:@]{0,200}:\K(?![0-9]+[?#"',])[^/\s"]{1,200}(?=@)""",
    r"hooks\.slack\.com/services/\K[\w/]{16,}",
    r"/t/\K(?:[\w.~+=-]{8,512}(?=/v1|/metrics)|(?:[0-9a-f]{32,}|[\w-]{43})(?![\w-]))",  # ForkMind's own.
    rf"""(?:(?i:cookies?){_GETS}|--cookie | -b )\\?["']?\K"""
    rf"""[\w.-]{{1,200}}=(?:(?<==)\\?"[^"\r\n]{{1,500}}"|[^\r\n"'\\])+""",
    r"forkmind_session\w{0,8}=\K[0-9a-f]+",
    _assigned(_PASSWORD, 4),
    _assigned(_KEY, SHORTEST_SECRET),
)
_SECRET_NAME = regex.compile(rf"(?i)(?:{_KEY}|{_PASSWORD})$|api[_-]?keys$")
_PASSWORD_NAME = regex.compile(r"(?i)(?:passw(?:or)?d|passphrase)$")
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
    def __init__(self, patterns: Iterable[str], secrets: Iterable[str]) -> None:
        """`secrets` are masked too, whatever their format."""
        own = map(regex.escape, secrets)
        self._patterns, self._parser = [], RequestParser()
        for pattern in (*own, *patterns, *_KNOWN):
            try:
                self._patterns.append(regex.compile(pattern))
            except regex.error as error:
                raise InputError(f"{pattern!r} is not a regular expression: {error}. Correct it.") from error

    def text(self, text: str) -> str:
        """Every pattern sees the whole text, since one mask could hide the rest of a secret from the next."""
        spans, kept, end = [], [], -1
        for pattern in self._patterns:
            try:
                spans += [found.span() for found in pattern.finditer(text, timeout=_PATIENCE_S) if found[0]]
            except TimeoutError:
                raise ForkMindError(
                    f"{pattern.pattern!r} took over {_PATIENCE_S} s on one text. Simplify it."
                ) from None
        for start, stop in sorted(spans):
            if start > end:
                kept.append(text[max(end, 0) : start])
            end = max(end, stop)
        return MASK.join([*kept, text[max(end, 0) :]])

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict) and name == "cookies":  # A jar, by name.
            value = {
                key: MASK if isinstance(inner, str) and len(inner) >= SHORTEST_SECRET else inner
                for key, inner in value.items()
            }
        if isinstance(value, dict):
            return {self.text(key): self.value(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            if name == "logprobs":  # They spell out a reply that the client sent back.
                return []
            names = [name, *(one if isinstance(one, str) and one.startswith("--") else name for one in value)]
            return list(map(self.value, value, names))  # A command's flag names what follows it.
        if type(value) in (str, int) and value and _PASSWORD_NAME.search(name):
            return MASK
        if not isinstance(value, str):
            return value
        if "=" in value and name.lower() in ("cookie", "cookies", "set-cookie"):
            return MASK
        if len(value) >= SHORTEST_SECRET and _SECRET_NAME.search(name) and not value.startswith("<|"):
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

    def _request(self, request: Request, path: str) -> Request:
        body = self._bytes(value := loads_or_text(request.body()))
        return request if body == dumps(value) else self._parser.parse(request.dialect, body, path)

    def recording(self, one: NewAttempt) -> NewAttempt:
        """It keeps its id. Its reply becomes one document, without the log probabilities that spell it out."""
        request, outcome, meta = self._request(one.request, one.meta.path), one.outcome, self.record(one.meta)
        meta.response_headers.pop("content-encoding", None)
        if outcome.streamed:
            meta.response_headers["content-type"] = "application/json"
        body = b"" if outcome.response is None else self._bytes(_without_logprobs(outcome.response))
        cut_short = outcome.state == "incomplete" and outcome.streamed  # A whole document would read as complete.
        key = key_for(one.node_id, request.key_under(one.parent_id))
        original = self._request(one.original, one.meta.path) if one.original else None
        return replace(
            one,
            key=key,
            request=request,
            meta=meta,
            body=CompressedBody(body[:-1] if cut_short else body),
            original=original,
        )


def _without_logprobs(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: None if name == "logprobs" else _without_logprobs(inner) for name, inner in value.items()}
    return list(map(_without_logprobs, value)) if isinstance(value, list) else value
