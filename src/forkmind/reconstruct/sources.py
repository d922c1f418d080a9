"""The kinds of history that can be reconstructed. A new one is a module beside this file and an entry in it."""

from collections.abc import Mapping

from forkmind.reconstruct.claude_code import CLAUDE_CODE
from forkmind.reconstruct.codex import CODEX
from forkmind.reconstruct.otel.files import OTEL
from forkmind.reconstruct.plain import plain_source
from forkmind.reconstruct.source import SourceKind

# A file belongs to the first that recognises it.
_IN_ORDER: tuple[SourceKind, ...] = (CLAUDE_CODE, CODEX, OTEL, plain_source())

SOURCES: Mapping[str, SourceKind] = {source.name: source for source in _IN_ORDER}
