"""The kinds of history that can be reconstructed. A new one is a module beside this file and an entry in it."""

from collections.abc import Mapping

from forkmind.reconstruct.source import Source

# A file belongs to the first that recognises it.
_IN_ORDER: tuple[Source, ...] = ()

SOURCES: Mapping[str, Source] = {source.name: source for source in _IN_ORDER}
