"""Keeping this machine out of a recording: its folders get names, and its credentials are dropped."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from forkmind.capture.launch.environment import PLACEHOLDER_KEY

_CREDENTIAL = "‹credential›"
# Shorter keys are dummies for local servers, such as "anything", and occur in prompts as plain words.
_SHORTEST_KEY = 16
_NAME = re.compile(r"‹\w+(?::json)?›")


class Scrubber:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        self._pattern = re.compile("(?!)")

    def add_folder(self, name: str, folder: Path) -> None:
        if folder.parent == folder:
            return
        # Tool arguments are JSON inside a string, where backslashes are escaped once more.
        spellings = {f"‹{name}:json›": json.dumps(str(folder))[1:-1], f"‹{name}›": str(folder)}
        self._folders |= spellings
        self._learn({text: label for label, text in spellings.items()})

    def add_secrets(self, secrets: Iterable[str]) -> None:
        self._learn({key: _CREDENTIAL for key in secrets if len(key) >= _SHORTEST_KEY or key == PLACEHOLDER_KEY})

    def _learn(self, names: dict[str, str]) -> None:
        if names.keys() <= self._names.keys():
            return
        self._names = names | self._names
        self._pattern = re.compile("|".join(map(self._expression, sorted(self._names, key=len, reverse=True))))

    def _expression(self, text: str) -> str:
        if self._names[text] == _CREDENTIAL:
            return re.escape(text)
        before = r"(?<![\w.-])" if text.count("/") == 1 else ""  # /app is also how many a URL ends.
        return rf"{before}{re.escape(text)}(?![\w-])"

    def hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._names[found[0]], text)

    def restore(self, text: str) -> str:
        return _NAME.sub(lambda found: self._folders.get(found[0], found[0]), text)

    def join_fragments(self, payloads: list[Any]) -> None:
        """A model streams a path a few characters at a time. Moves each into one event, where `hide` finds it."""
        texts: dict[tuple[str, ...], list[tuple[dict[str, Any], str]]] = {}
        for path, holder in _fragments(payloads, ()):
            texts.setdefault(path, []).append((holder, path[-1]))
        for slots in texts.values():
            pieces = [holder[name] for holder, name in slots]
            whole, ends = "".join(pieces), list(accumulate(map(len, pieces)))
            for found in self._pattern.finditer(whole):
                ends = [found.end() if found.start() < end < found.end() else end for end in ends]
            for (holder, name), start, end in zip(slots, [0, *ends], ends, strict=False):
                holder[name] = whole[start:end]


def _fragments(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """Every dialect streams text under a `delta`, and tells parallel texts apart by an index."""
    if isinstance(value, list):
        for inner in value:
            yield from _fragments(inner, path)
    elif isinstance(value, dict):
        path += tuple(str(inner) for name, inner in value.items() if name.endswith("index"))
        for name, inner in value.items():
            if not isinstance(inner, str):
                yield from _fragments(inner, (*path, name))
            elif "delta" in (*path, name):
                yield (*path, name), value


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [map_text(inner, change) for inner in value]
    if isinstance(value, dict):
        return {change(name): map_text(inner, change) for name, inner in value.items()}
    return change(value) if isinstance(value, str) else value
