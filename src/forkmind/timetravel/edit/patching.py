"""Making a template's change in a prompt that was made from the template, with the prompt's own values.

Each run of changed lines is looked for with as many of its neighbours as the prompt has. The prompt is patched twice,
with everything placed as early and as late as it can be. If the two differ, the change is ambiguous and is refused.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from forkmind.errors import InputError
from forkmind.timetravel.edit.templates import Line, Part, Placeholder, find_parts, read_templates
from forkmind.timetravel.textdiff import aligned

_EDGE = "\0"  # Stands before and after a prompt, so that a template's ends can be tied to the prompt's.
_ALL = 1_000_000
# How many lines before and after a change must match too, in the order that they are tried.
_NEIGHBOURS = ((_ALL, _ALL), (3, 3), (1, 1), (3, 0), (0, 3), (1, 0), (0, 1), (0, 0))
_OPTIONS = ("patch", "replace")


@dataclass(frozen=True, kw_only=True)
class _PlaceInPrompt:
    """Where some lines of a template are in a prompt."""

    start: int
    end: int
    values: dict[str, str]  # Of the placeholders in those lines, by name.
    neighbours: tuple[int, int]
    rank: tuple[int, int]  # Higher for a surer match: one with more neighbours, and then with more fixed text.


class TemplatePatch:
    """The change from one version of a template to another."""

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = read_templates(old, new)
        stretches = aligned([line.written for line in self._old], [line.written for line in self._new])
        self._changes = [(old_lines, new_lines) for is_equal, old_lines, new_lines in stretches if not is_equal]
        if not self._changes:
            raise InputError("The two templates of the patch are the same. Give the old one, and then the changed one.")
        self._refuse_unknown_text()

    @property
    def first_line(self) -> str:
        """The first old line that changes, or the one next to an addition."""
        return self._line_at(self._changes[0][0])

    def apply(self, prompt: str) -> str | None:
        """The patched prompt, which is the same if it has the change already. None if the change has no place in it."""
        if not prompt.strip():
            return None
        plain = prompt.replace("\r\n", "\n")
        body = self._body_of(plain)
        text = _framed(body)
        if not (_resembles(self._old, text) or _resembles(self._new, text)):
            return None
        patched = self._patched(text, last=False)
        if patched != self._patched(text, last=True):
            raise self._ambiguous()
        if patched is None:
            return None
        before, _, after = plain.partition(body)
        return _with_line_endings_of(prompt, before + patched[2:-2] + after)

    def _body_of(self, prompt: str) -> str:
        """The prompt without the blank space at its ends, unless that is where the template has an empty value."""
        for template in (self._old, self._new):
            parts = [f"{_EDGE}\n", *_parts_of(template), _EDGE]
            for body in dict.fromkeys((prompt.strip(), prompt.removesuffix("\n"), prompt)):
                if find_parts(parts, _framed(body), last=False, short_values=False):
                    return body
        return prompt.strip()

    def _refuse_unknown_text(self) -> None:
        """Refuse a change whose result no recorded prompt can tell."""
        known = {part.name for line in self._old for part in line.parts if isinstance(part, Placeholder)}
        for old_lines, new_lines in self._changes:
            for line in (*self._old[old_lines], *self._new[new_lines]):
                if line.has_logic:
                    raise InputError(
                        f"The patch changes the template's logic, at {line.written[:80]!r}, and only your program can "
                        "run that. Rerun the program with the new template."
                    )
                for part in line.parts:
                    if isinstance(part, Placeholder) and part.name not in known:
                        raise InputError(
                            f"The new template has the placeholder {part.written[:80]}, for which no recorded prompt "
                            "has a value. Write a value in its place. If it is plain text, add it with a replacement.",
                            options=_OPTIONS,
                        )

    def _patched(self, text: str, *, last: bool) -> str | None:
        edits: list[tuple[int, int, str]] = []
        missing = []
        has_change = False
        for old_lines, new_lines in self._changes:
            found = _find(self._old, old_lines, text, last=last)
            if self._is_made(new_lines, found, text):
                has_change = True
            elif found and _is_repeated(self._old, _widened(self._old, old_lines, found.neighbours)):
                raise self._ambiguous()
            elif found:
                edits.append((found.start, found.end, self._filled(new_lines, found, text, last=last)))
            elif not self._old[min(old_lines.start, len(self._old) - 1)].is_conditional:
                missing.append(old_lines)
        if not edits:
            return text if has_change and not missing else None
        if missing:
            raise self._unplaced(missing[0])

        pieces = []
        position = 0
        for start, end, new_text in edits:
            if start < position:
                raise InputError("The prompt has the template's lines in another order. Record it again.")
            pieces += [text[position:start], new_text]
            position = end
        return "".join(pieces) + text[position:]

    def _is_made(self, new_lines: slice, old_place: _PlaceInPrompt | None, text: str) -> bool:
        """Whether the prompt has this change already, as it does after a baseline was updated with it."""
        found = _find(self._new, new_lines, text, last=False)
        if found is None:
            return False
        if not self._new[new_lines] and not all(found.neighbours):
            return False  # One neighbour does not show that lines are gone.
        return old_place is None or found.rank > old_place.rank

    def _filled(self, new_lines: slice, place: _PlaceInPrompt, text: str, *, last: bool) -> str:
        pieces = []
        for line in self._new[new_lines]:
            for part in line.parts:
                if isinstance(part, str):
                    pieces.append(part)
                elif part.name in place.values:
                    pieces.append(place.values[part.name])
                else:
                    pieces.append(self._value_elsewhere(part, text, last=last))
        return "".join(pieces)

    def _value_elsewhere(self, placeholder: Placeholder, text: str, *, last: bool) -> str:
        for index, line in enumerate(self._old):
            has_it = any(isinstance(part, Placeholder) and part.name == placeholder.name for part in line.parts)
            if has_it and (found := _find(self._old, slice(index, index + 1), text, last=last)):
                return found.values[placeholder.name]
        raise InputError(
            f"The prompt does not show the value of {placeholder.written[:80]}, which the patch needs. "
            "Give the template that the prompt was made from, or rerun the program with the new one."
        )

    def _ambiguous(self) -> InputError:
        return InputError(
            f"The patch is ambiguous: its change at {self.first_line!r}, or a later one, fits the prompt in more "
            "than one way. Give a template with more fixed text there, or replace an exact text instead.",
            options=_OPTIONS,
        )

    def _unplaced(self, old_lines: slice) -> InputError:
        return InputError(
            f"Only part of the patch fits the prompt: it has no place for the change at {self._line_at(old_lines)!r}. "
            "Give the template that the prompt was made from, or replace an exact text instead.",
            options=_OPTIONS,
        )

    def _line_at(self, old_lines: slice) -> str:
        nearest_first = [*self._old[old_lines], *reversed(self._old[: old_lines.start]), *self._old]
        return next((line.written[:80] for line in nearest_first if line.written.strip()), "")


@lru_cache(maxsize=16)
def template_patch(old: str, new: str) -> TemplatePatch:
    """The patch between two templates, which are read once for all the requests of a suite."""
    return TemplatePatch(old, new)


def _framed(body: str) -> str:
    return f"{_EDGE}\n{body}\n{_EDGE}"


def _is_repeated(template: Sequence[Line], lines: slice) -> bool:
    """Whether the template has these lines twice, so that a prompt which has them once may have the other ones."""
    written = [line.written for line in template]
    wanted = written[lines]
    return sum(written[start : start + len(wanted)] == wanted for start in range(len(written))) > 1


def _widened(template: Sequence[Line], lines: slice, neighbours: tuple[int, int]) -> slice:
    """These lines with their neighbours, as far as the template's logic."""
    logic = [index for index, line in enumerate(template) if line.has_logic]
    earliest = max((index + 1 for index in logic if index < lines.start), default=0)
    latest = min((index for index in logic if index >= lines.stop), default=len(template))
    return slice(max(earliest, lines.start - neighbours[0]), min(latest, lines.stop + neighbours[1]))


def _resembles(template: Sequence[Line], text: str) -> bool:
    """Whether a text holds half of the template's fixed text. Another agent's prompt may share a line with it."""
    certain_lines = [line for line in template if not line.has_logic and not line.is_conditional]
    fixed = [part.strip() for line in certain_lines for part in line.parts if isinstance(part, str)]
    return 2 * sum(len(piece) for piece in fixed if piece in text) >= sum(map(len, fixed))


def _find(template: Sequence[Line], lines: slice, text: str, *, last: bool) -> _PlaceInPrompt | None:
    """Find these lines of a template. Where they are none, it is the place between two lines."""
    own = _parts_of(template[lines])
    for attempt, (neighbours, before, after) in enumerate(_surroundings(template, lines)):
        parts = [*before, *own, *after]
        fixed = "".join(part for part in parts if isinstance(part, str))
        if not re.search(r"\w", fixed):
            continue  # Placeholders alone would match anything.
        offsets = find_parts(parts, text, last=last, short_values=True)
        offsets = offsets or find_parts(parts, text, last=last, short_values=False)
        if offsets is None:
            continue
        values = {
            part.name: text[offsets[index] : offsets[index + 1]]
            for index, part in enumerate(own, len(before))
            if isinstance(part, Placeholder)
        }
        return _PlaceInPrompt(
            start=offsets[len(before)],
            end=offsets[len(before) + len(own)],
            values=values,
            neighbours=neighbours,
            rank=(-attempt, len(fixed)),
        )
    return None


def _surroundings(template: Sequence[Line], lines: slice) -> Iterator[tuple[tuple[int, int], list[Part], list[Part]]]:
    """What may stand before and after these lines, from the most to the least."""
    for neighbours, ties_start, ties_end in product(_NEIGHBOURS, (True, False), (True, False)):
        start, stop, _ = _widened(template, lines, neighbours).indices(len(template))
        opening = f"{_EDGE}\n" if ties_start and start == 0 else "\n"
        closing = _EDGE if ties_end and stop == len(template) else ""
        before = [opening, *_parts_of(template[start : lines.start])]
        yield neighbours, before, [*_parts_of(template[lines.stop : stop]), closing]


def _parts_of(lines: Sequence[Line]) -> list[Part]:
    return [part for line in lines for part in line.parts]


def _with_line_endings_of(prompt: str, patched: str) -> str:
    """Give the unchanged lines their own endings again, and the changed ones that of the prompt's first line."""
    if "\r\n" not in prompt:
        return patched
    old_lines = prompt.split("\n")
    new_lines = patched.split("\n")
    ending = "\r" if old_lines[0].endswith("\r") else ""
    lines = []
    for is_equal, old, new in aligned([line.removesuffix("\r") for line in old_lines], new_lines):
        lines += old_lines[old] if is_equal else [line + ending for line in new_lines[new]]
    return "\n".join(lines).removesuffix("\r")
