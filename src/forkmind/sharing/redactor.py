"""The redactor of a share. It notes what it masks, and changes as little as it can, so that a rerun still works."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from forkmind.history.files.redaction import MaskedMessage, Redactor
from forkmind.history.pieces import Piece
from forkmind.masking.bodies import credential_fields
from forkmind.sharing.findings import SecretFindings
from forkmind.wire.neutral import ToolResult

_ONLY_A_MASK = r"\[(?:redacted|credential)\]|%5Bcredential%5D|\{\{(?:env:\w+|redacted)\}\}"
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs", ".rb", ".java", ".kt", ".cs")
_BYTE_ORDER_MARKS = {b"\xff\xfe\0\0": "utf-32-le", b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


class ShareRedactor(Redactor):
    """Masks secrets, and adds each to `findings`."""

    def __init__(self, patterns: Iterable[str], findings: SecretFindings, earlier: SecretFindings | None) -> None:
        """What an `earlier` pass found is masked wherever it stands, also without the label that gave it away."""
        found_earlier = earlier.distinctive_texts if earlier else []
        self._clean_earlier = earlier.clean_digests if earlier else set()
        self._originals = {
            spelling: secret for secret in (*found_earlier, *findings.known.values) for spelling in _spellings(secret)
        }
        super().__init__(patterns, (), values=self._originals)
        self.findings = findings
        self._source_code = ""  # The file that is being masked, if it is a program's.

    def should_mask(self, secret: str, *, is_guess: bool) -> bool:
        if re.fullmatch(_ONLY_A_MASK, secret) or (is_guess and _is_name_in(self._source_code, secret)):
            return False
        self.findings.add(self._originals.get(secret, secret), is_guess=is_guess)
        return True

    def without_credentials(self, document: Any) -> Any:
        for field in credential_fields(document):
            for secret in field.secrets():
                self.should_mask(secret, is_guess=True)
        return super().without_credentials(document)

    def json_within(self, text: str) -> str:
        """The JSON keeps its layout if masking it as text is enough. A rerun then reads the same from a masked file."""
        masked = super().json_within(text)
        if masked == text:
            return text
        as_text = self.text(text)
        return as_text if _loads(as_text) == _loads(masked) else masked

    def message(self, history_field: str, piece: Piece) -> MaskedMessage:
        if not any(isinstance(part, ToolResult) for part in piece.parts):
            return super().message(history_field, piece)
        place = f"a tool's result in {self.findings.place}"
        lines = self.findings.known.key_file_lines
        for name in {name for line, name in lines.items() if _is_quoted(line, piece.data)}:
            self.findings.key_file_quotes.setdefault(name, []).append(place)
        with self.findings.at(place):
            return super().message(history_field, piece)

    def data(self, data: bytes, path: str = "") -> bytes:
        """The bytes of a file, an input or a body, masked. `path` is a file's."""
        encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8")
        try:
            text = data.decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
        except UnicodeDecodeError:
            encoding = "utf-8"
            text = data.decode(encoding, "surrogateescape")
        if "\0" in text and not path.startswith(".git/"):
            self.findings.unsearchable.add(self.findings.place)
        digest = hashlib.sha256(data + PurePosixPath(path).suffix.encode(errors="replace")).digest()
        if digest in self._clean_earlier and not any(value in text for value in self._originals):
            return data  # Searching by form and label is slow, and would find nothing new.
        self._source_code = text if PurePosixPath(path).suffix in _SOURCE_SUFFIXES else ""
        masked: str = self.value(text)
        self._source_code = ""
        if masked == text:
            self.findings.clean_digests.add(digest)
            return data
        return masked.encode(encoding, "surrogateescape")


def _spellings(secret: str) -> set[str]:
    """A secret as it is, in a URL, and in JSON."""
    in_json = json.dumps(secret)[1:-1]
    return {secret, quote(secret, safe="", errors="replace"), in_json, in_json.replace("/", "\\/")}


def _is_quoted(line: str, message: bytes) -> bool:
    return any(json.dumps(line, ensure_ascii=escapes)[1:-1].encode() in message for escapes in (True, False))


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_name_in(source_code: str, text: str) -> bool:
    """Whether the text is a variable of this program, as in `api_key=settings.api_key`. Masking it would break that."""
    if not source_code or not re.fullmatch(r"[A-Za-z_][\w.]*", text):
        return False
    name = re.escape(text)
    is_in_string_or_comment = re.search(rf"""["'`]{name}|{name}["'`]|(?:#|//).*{name}""", source_code)
    uses = re.findall(rf"\b{re.escape(text.partition('.')[0])}\b", source_code)
    return not is_in_string_or_comment and len(uses) > 1
