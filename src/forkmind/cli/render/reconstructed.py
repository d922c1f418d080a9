"""Words what the steps of a reconstructed run lack."""

from collections.abc import Sequence

from forkmind.history.records import Reconstructed


def marks_in_words(marks: Sequence[Reconstructed]) -> str:
    """Name what all the steps lack, and say whether some lack more."""
    first = marks[0]
    shared = tuple(lack for lack in first.lacks if all(lack in mark.lacks for mark in marks))
    words = f"Steps were {Reconstructed(source=first.source, lacks=shared).in_words()}."
    if any(len(mark.lacks) > len(shared) for mark in marks):
        words += " Some have other gaps, which `forkmind show` names."
    return words
