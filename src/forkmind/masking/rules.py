"""The routine that masks secrets in a text, and the rules that tell it what to mask."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How to find one kind of secret, and what to put in its place."""

    find: Callable[[str], Iterable[Any]]  # Such as a pattern's `finditer`, from `re` or from `regex`.
    mask: str | Mapping[str, str]  # One mask for all that is found, or a mask for each text.
    group: int = 0  # The part of a match that is the secret.

    def mask_for(self, secret: str) -> str:
        return self.mask if isinstance(self.mask, str) else self.mask[secret]


def known_values(masks: Mapping[str, str], expression_for: Callable[[str], str] = re.escape) -> Rule:
    """A rule that replaces each of these texts with its mask. Of two that start at one place, the longer wins."""
    longest_first = sorted(masks, key=len, reverse=True)
    pattern = re.compile("|".join(map(expression_for, longest_first)) if masks else "(?!)")
    return Rule(find=pattern.finditer, mask=masks)


def mask_text(text: str, rules: Iterable[Rule], *, join_adjacent: bool = False) -> str:
    """The text with every secret that the rules find masked.

    Every rule sees the whole text, since one mask could hide the rest of a secret from the next rule. Secrets that
    overlap get one mask. With `join_adjacent`, so do secrets with nothing between them.
    """
    secrets = []
    for rule in rules:
        for match in rule.find(text):
            if match[rule.group]:
                start, end = match.span(rule.group)
                secrets.append((start, end, rule.mask_for(match[rule.group])))

    pieces: list[str] = []
    position = 0  # The text before this is in `pieces` already.
    for start, end, mask in sorted(secrets):
        is_adjacent = bool(pieces) and start == position
        shares_last_mask = start < position or (join_adjacent and is_adjacent)
        if not shares_last_mask:
            pieces += [text[position:start], mask]
        position = max(position, end)
    pieces.append(text[position:])
    return "".join(pieces)
