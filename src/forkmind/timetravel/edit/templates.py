"""Reading a prompt's template, and finding its lines in a text that was made from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count

_NAMED = "|".join(
    (
        r"\{%-?\s*if\b.*?\{%-?\s*endif\s*-?%\}",  # A condition within one line is a value like any other.
        r"\{\{\{\s*[^\W\d][^{}\n]*\}\}\}",
        r"\{\{-?\s*(?!else\b)[.$]?[^\W\d][^{}\n]*\}\}",
        r"\$\{[^{}\n]+\}",
        r"\$[A-Za-z_][A-Za-z0-9_]*",
        r"\{\w+(?:\.\w+|\[[^\]\n]*\]|\([^)\n]*\))*(?:![rsa])?(?::[^{}\s\"']*)?\}",
        r"%\(\w+\)[-#0-9.]*[sdfr]",
    )
)
_UNNAMED = r"\{\}|%[sd]\b"
_LOGIC = re.compile(r"\{%|\{#|\{\{[#/^>!]|\{\{\s*else\b")
_BLOCK_START = re.compile(r"\{%-?\s*(?:if|for)\b|\{\{[#^]")
_BLOCK_END = re.compile(r"\{%-?\s*end(?:if|for)\b|\{\{/")


@dataclass(frozen=True, kw_only=True)
class Placeholder:
    """A place for a value. `name` is the same however the placeholder is written."""

    written: str
    name: str
    is_inline: bool  # It shares its line with other text.


Part = str | Placeholder


@dataclass(frozen=True, kw_only=True)
class Line:
    """One line of a template. Its last part ends in a newline."""

    written: str
    parts: tuple[Part, ...]
    has_logic: bool  # It holds a tag such as `{% if %}`, so what it becomes is unknown.
    is_conditional: bool  # It is between such tags.


def placeholders_in(text: str) -> list[str]:
    """What looks like a named placeholder in a text, each once."""
    return list(dict.fromkeys(re.findall(_NAMED, text)))


def read_templates(old: str, new: str) -> tuple[list[Line], list[Line]]:
    """The lines of two versions of a template. Line endings, and blank space at either end, do not count."""
    has_unnamed = re.search(_UNNAMED, old) is not None
    escapes = _escapes(f"{old}\n{new}")
    return _read(old, escapes, has_unnamed=has_unnamed), _read(new, escapes, has_unnamed=has_unnamed)


def _escapes(template: str) -> list[str]:
    """The characters that this template doubles where it means one, as `str.format` and `string.Template` have it."""
    placeholders = placeholders_in(template)
    escapes = []
    if any(re.match(r"\{\w", written) for written in placeholders) and "{{" in re.sub(_NAMED, "", template):
        escapes += ["{", "}"]
    escapes += [sign for sign in "$%" if any(written.startswith(sign) for written in placeholders)]
    return escapes


def _read(template: str, escapes: Sequence[str], *, has_unnamed: bool) -> list[Line]:
    # Two dollar signs are matched, so that the second cannot start a placeholder.
    pattern = re.compile(rf"(\$\$(?!\{{)|{_NAMED}|{_UNNAMED})" if has_unnamed else rf"(\$\$(?!\{{)|{_NAMED})")
    # An unnamed placeholder is known by its place, which says nothing once their number has changed.
    unnamed_total = len(re.findall(_UNNAMED, template))
    unnamed_numbers = count(1)
    lines = []
    depth = 0
    for written in template.removeprefix("\ufeff").replace("\r\n", "\n").strip().split("\n"):
        parts: list[Part] = []
        for index, piece in enumerate(pattern.split(written + "\n")):
            if index % 2 == 0 or piece == "$$":
                parts.append(_unescaped(piece, escapes))
                continue
            name = re.sub(r"^[${]+-?|-?\}+$|\s", "", piece)
            if re.fullmatch(_UNNAMED, piece):
                name = f"{next(unnamed_numbers)} of {unnamed_total}"
            parts.append(Placeholder(written=piece, name=name, is_inline=piece != written.strip()))
        plain = pattern.sub("", written)
        depth += len(_BLOCK_START.findall(plain)) - len(_BLOCK_END.findall(plain))
        has_logic = _LOGIC.search(plain) is not None
        lines.append(Line(written=written, parts=tuple(parts), has_logic=has_logic, is_conditional=depth > 0))
    return lines


def _unescaped(text: str, escapes: Sequence[str]) -> str:
    for character in escapes:
        text = text.replace(character * 2, character)
    return text


def find_parts(parts: Sequence[Part], text: str, *, last: bool, short_values: bool) -> list[int] | None:
    """Where each part starts in the text, and then where they end. None if the text does not hold them.

    Each is as early as it can be, or with `last` as late. With `short_values`, an inline value stays within a line.
    """
    if last:
        backwards = [part[::-1] if isinstance(part, str) else part for part in reversed(parts)]
        offsets = find_parts(backwards, text[::-1], last=False, short_values=short_values)
        return offsets and [len(text) - offset for offset in reversed(offsets)]

    runs: list[list[str]] = [[]]  # The texts before, between and after the placeholders.
    for part in parts:
        if isinstance(part, str):
            runs[-1].append(part)
        else:
            runs.append([])
    is_short = [short_values and part.is_inline for part in parts if isinstance(part, Placeholder)]
    starts = _earliest_starts(["".join(run) for run in runs], is_short, text)
    if starts is None:
        return None
    return [
        offset for run, start in zip(runs, starts, strict=True) for offset in accumulate(map(len, run), initial=start)
    ]


def _earliest_starts(literals: Sequence[str], is_short: Sequence[bool], text: str) -> list[int] | None:
    """Find texts in order. No newline may lie in a gap that `is_short`. A start only ever moves forward."""
    starts = [0] * len(literals)
    index = 0
    while index < len(literals):
        gap_start = starts[index - 1] + len(literals[index - 1]) if index else 0
        starts[index] = text.find(literals[index], max(starts[index], gap_start))
        if starts[index] < 0:
            return None
        newline = text.rfind("\n", gap_start, starts[index]) if index and is_short[index - 1] else -1
        if newline < 0:
            index += 1
        else:
            index -= 1
            starts[index] = newline + 1 - len(literals[index])
    return starts
