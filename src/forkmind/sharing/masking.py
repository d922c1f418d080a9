"""Masks the secrets in each record of a share. The same pass finds them for the listing, so the two cannot differ."""

import dataclasses
import re
from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace

from forkmind.history.files.blame_file import BlameFile, parts_naming_calls
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.files.redaction import MASK
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.masking.names import SHORTEST_SECRET
from forkmind.masking.rules import known_values, mask_text
from forkmind.sharing.findings import SecretFindings
from forkmind.sharing.records import SharedRecord
from forkmind.sharing.redactor import ShareRedactor
from forkmind.sharing.selection import RunSelection
from forkmind.sharing.streams import masked_document, masked_stream
from forkmind.sharing.workspace import Rewriting, rewritten
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.jsontext import dumps

_OTHER_CALL_TEXTS = ("upstream", "path", "query", "headers", "responseHeaders", "notes", "method", "model")
_OTHER_CALL_NAMES = {"provider": "other call", "web": "web request", "mcp": "MCP call"}
_IDS_IN_REPORTS = ("id", "ref", "node", "run", "writtenBy")
_TOKEN_IDS = rb'"(?:input|prompt)": ?\[[\[\s]*\d'
_SHORTEST_PASSWORD = 4


class RecordMasker:
    """Masks one pass over a run's records."""

    def __init__(
        self,
        selection: RunSelection,
        patterns: Iterable[str],
        findings: SecretFindings,
        earlier: SecretFindings | None = None,
    ) -> None:
        self._selection = selection
        self.findings = findings
        self._found_earlier = earlier.texts if earlier else []
        self.redactor = ShareRedactor(patterns, findings, earlier)
        self._other_calls = 0
        self.flattened_streams = 0  # Those that could only be masked as one document.
        self.dropped_files: set[str] = set()  # By path. They are binary, or have a secret in their path.

    def masked(self, record: SharedRecord) -> SharedRecord:
        match record:
            case RunRecord():
                return self._run(record)
            case NodeFile():
                with self.findings.at("a tag"):
                    tags = self._without_secrets(record.tags)
                return NodeFile(attempts=[self._attempt(attempt) for attempt in record.attempts], tags=tags)
            case NewOtherCall():
                return self._other_call(record)
            case InputFile():
                with self.findings.at("the input"):
                    return InputFile(run_id=record.run_id, data=self.redactor.data(record.data))
            case WorkspaceFile():
                with self.findings.at("the folder's or the branch's name"):
                    rewriting = Rewriting(keeps_path=self._keeps_path, content=self._content, text=self.redactor.text)
                    return rewritten(record, rewriting)
            case BlameFile():
                with self.findings.at(f"blame report {record.id}"):
                    return self._report(record)

    def _without_secrets(self, texts: Collection[str]) -> list[str]:
        return [text for text in texts if self.redactor.text(text) == text]

    def _run(self, run: RunRecord) -> RunRecord:
        with self.findings.at("the command"):
            command = self.redactor.value(run.command)
        with self.findings.at("the run's name, folder, upstream or masks"):
            masked = self.redactor.record(replace(run, command=[]))
            ignore = self._without_secrets(run.ignore)  # As a pattern, a mask would match any of its letters.
            ignore_fields = self._without_secrets(run.ignore_fields)
        return replace(masked, command=command, ignore=ignore, ignore_fields=ignore_fields, redacted=True)

    def _attempt(self, attempt: NewAttempt) -> NewAttempt:
        place = self._place_of(attempt)
        without_reply = dataclasses.replace(attempt, body=CompressedBody())
        with self.findings.at(place):
            masked = self.redactor.attempt(without_reply)
        with self.findings.at(f"the reply of {place}"):
            old = decode_if_possible(bytes(attempt.body), attempt.meta.response_headers.get("content-encoding", ""))
            dialect = attempt.meta.dialect(attempt.request.dialect)
            if attempt.outcome.streamed:
                new = masked_stream(self.redactor, old, dialect.framing)
            else:
                new = masked_document(self.redactor, old)
            masked.meta.response_headers.pop("content-length", None)
            # The dialect's own assembler has the last word on what the reply says.
            response = masked.meta.outcome(dialect, new).response
            if self._has_secret(response):
                self.flattened_streams += 1
                return self.redactor.attempt(attempt)
        return dataclasses.replace(masked, body=CompressedBody(new))

    def _has_secret(self, response: object) -> bool:
        return dumps(self.redactor.document(response)).count(MASK.encode()) > dumps(response).count(MASK.encode())

    def _place_of(self, attempt: NewAttempt) -> str:
        match self._selection.roles[attempt.meta.id]:
            case "step":
                return f"step {attempt.meta.step}" if attempt.meta.step else f"call {attempt.node_id}"
            case "fork":
                return f"fork {attempt.node_id}"
            case "probe":
                return "a probe of blame"
            case "earlier":
                return f"earlier turn {attempt.node_id}"

    def _other_call(self, call: NewOtherCall) -> NewOtherCall:
        if not call.meta.first_reply_of:
            self._other_calls += 1
        place = f"{_OTHER_CALL_NAMES[call.meta.kind]} {self._other_calls}"
        with self.findings.at(place):
            meta = self._other_meta(call.meta)
            request = masked_document(self.redactor, call.request)
            if re.search(_TOKEN_IDS, request):
                self.findings.unsearchable.add(place)
        with self.findings.at(f"the answer to {place}"):
            old = decode_if_possible(bytes(call.body), call.meta.response_headers.get("content-encoding", ""))
            content_type = call.meta.response_headers.get("content-type", "")
            framings = [
                dialect.framing for dialect in DIALECTS.values() if dialect.framing.content_type in content_type
            ]
            new = masked_stream(self.redactor, old, framings[0]) if framings else masked_document(self.redactor, old)
        if new == old:
            return NewOtherCall(meta=meta, request=request, body=call.body)
        for name in ("content-encoding", "content-length"):
            meta.response_headers.pop(name, None)
        return NewOtherCall(meta=meta, request=request, body=CompressedBody(new))

    def _other_meta(self, meta: OtherCallMeta) -> OtherCallMeta:
        fields = msgspec.to_builtins(meta)
        masked = {name: self.redactor.value(value) for name, value in fields.items() if name in _OTHER_CALL_TEXTS}
        return msgspec.convert(fields | masked, OtherCallMeta)

    def _keeps_path(self, path: str) -> bool:
        with self.findings.at("a file's name"):
            is_clean = self.redactor.text(path) == path
        if not is_clean:
            self.dropped_files.add(path)
        return is_clean

    def _content(self, path: str, content: bytes) -> bytes | None:
        with self.findings.at(f"the file {path}"):
            masked = self.redactor.data(content, path)
            is_binary = self.findings.place in self.findings.unsearchable or (path == ".git/index")
        if masked != content and is_binary:  # A mask would only corrupt it.
            self.dropped_files.add(path)
            return None
        return masked

    def _report(self, file: BlameFile) -> BlameFile:
        report = self.redactor.value(file.report)
        for old, new in zip(parts_naming_calls(file.report), parts_naming_calls(report), strict=False):
            new |= {name: old[name] for name in _IDS_IN_REPORTS if name in old}
            for quote in (new, new.get("mark")):
                if isinstance(quote, dict) and isinstance(quote.get("text"), str):
                    quote["text"] = self._quote(quote["text"])
        return replace(file, report=report)

    def _quote(self, text: str) -> str:
        """Blame cuts a request into small pieces, which can part a secret from its label, or cut it up."""
        piece = text.strip()
        if len(piece) >= SHORTEST_SECRET and any(piece in secret for secret in self._found_earlier):
            return MASK
        secrets = [secret for secret in self._found_earlier if len(secret) >= _SHORTEST_PASSWORD]
        return mask_text(text, [known_values(dict.fromkeys(secrets, MASK))])
