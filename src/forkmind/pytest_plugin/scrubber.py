"""Keeping this machine out of a recording: its folders get names, and its credentials are masked."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from forkmind.masking.bodies import mask_credentials, quotable_credentials
from forkmind.masking.rules import known_values, mask_text
from forkmind.providers.sdks import PLACEHOLDER_KEY

CREDENTIAL = "‹credential›"
# Shorter keys are dummies for local servers, such as "anything", and occur in prompts as plain words.
_SHORTEST_KEY = 16
_FOLDER_LABEL = re.compile(r"‹\w+(?::json)?›")

_OLLAMA_TEXTS = (("message", "content"), ("message", "thinking"), ("response",), ("thinking",))


class _Fragment(NamedTuple):
    """One piece of a streamed text: a field of an object within an event."""

    holder: dict[str, Any]
    field: str


class Scrubber:
    """Replaces one test's folders and keys with labels, and puts the folders back."""

    def __init__(self, known_secrets: Collection[str] = ()) -> None:
        """`known_secrets` are masked in an MCP server's URL even if they do not look like keys."""
        self._known_secrets = known_secrets
        self._labels: dict[str, str] = {}  # By the text that they hide.
        self._folders: dict[str, str] = {}  # By label.
        self._rule = known_values({})

    def add_folder(self, name: str, folder: Path) -> None:
        if folder.parent == folder:  # Every path starts with the file system's root.
            return
        # Tool arguments are JSON inside a string, where backslashes are escaped once more.
        spellings = {f"‹{name}:json›": json.dumps(str(folder))[1:-1], f"‹{name}›": str(folder)}
        self._folders |= spellings
        self._add_labels({text: label for label, text in spellings.items()})

    def add_secrets(self, secrets: Iterable[str]) -> None:
        self._add_labels({key: CREDENTIAL for key in secrets if len(key) >= _SHORTEST_KEY or key == PLACEHOLDER_KEY})

    def add_secrets_of(self, request: Any) -> None:
        """Hide the credentials in this request's body wherever else they appear."""
        self.add_secrets(quotable_credentials(request))

    def _add_labels(self, labels: dict[str, str]) -> None:
        """A text that has a label keeps it."""
        if labels.keys() <= self._labels.keys():
            return
        self._labels = labels | self._labels
        self._rule = known_values(self._labels, self._expression_for)

    def _expression_for(self, text: str) -> str:
        """A key is matched anywhere, and a folder only where its name is whole."""
        if self._labels[text] == CREDENTIAL:
            return re.escape(text)
        before = r"(?<![\w.-])" if text.count("/") == 1 else ""  # Many URLs end in something like /app too.
        return rf"{before}{re.escape(text)}(?![\w-])"

    def hide(self, text: str) -> str:
        return mask_text(text, [self._rule])

    def hide_in(self, document: Any) -> Any:
        """A copy of a request, a reply or an event, as a recording may hold it."""
        return map_text(mask_credentials(document, CREDENTIAL, self._known_secrets), self.hide)

    def restore(self, text: str) -> str:
        """The text with this machine's folders in place of their labels. Credentials stay masked."""
        return _FOLDER_LABEL.sub(lambda label: self._folders.get(label[0], label[0]), text)

    def join_fragments(self, payloads: list[Any]) -> None:
        """Move each path or key into one event, where `hide` finds it. A model streams a few characters at a time."""
        texts: dict[tuple[str, ...], list[_Fragment]] = defaultdict(list)
        for address, fragment in _fragments_in(payloads, ()):
            texts[address].append(fragment)
        for fragments in texts.values():
            self._cut_again(fragments)

    def _cut_again(self, fragments: list[_Fragment]) -> None:
        """Share one text out among its fragments, with no cut inside anything that is to be hidden."""
        pieces = [holder[field] for holder, field in fragments]
        text = "".join(pieces)
        cuts = list(accumulate(map(len, pieces)))
        for match in self._rule.find(text):
            cuts = [match.end() if match.start() < cut < match.end() else cut for cut in cuts]
        start = 0
        for (holder, field), end in zip(fragments, cuts, strict=True):
            holder[field] = text[start:end]
            start = end


def _fragments_in(value: Any, address: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Fragment]]:
    """Each piece of streamed text, with an address that all the pieces of that text share.

    Most dialects stream text under a `delta`, and tell parallel texts apart by an index. A legacy completion
    streams it as a choice's `text`, and Gemini as a candidate's.
    """
    if isinstance(value, list):
        for item in value:
            yield from _fragments_in(item, address)
    elif isinstance(value, dict):
        indexes = [str(inner) for name, inner in value.items() if name.lower().endswith("index")]
        for name, inner in value.items():
            inner_address = (*address, *indexes, name)
            if not isinstance(inner, str):
                yield from _fragments_in(inner, inner_address)
            elif _is_streamed_text(inner_address):
                yield inner_address, _Fragment(value, name)


def _is_streamed_text(address: tuple[str, ...]) -> bool:
    is_answers_text = address[-1] == "text" and ("choices" in address or "candidates" in address)
    return "delta" in address or is_answers_text or address in _OLLAMA_TEXTS


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value, with `change` applied to each string and each field's name."""
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(name): map_text(inner, change) for name, inner in value.items()}
    return change(value) if isinstance(value, str) else value
