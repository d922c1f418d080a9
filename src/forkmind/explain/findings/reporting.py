"""The sums and the wording that the findings share."""

from collections.abc import Iterable

from forkmind.explain.context import ContextPiece
from forkmind.explain.models import Evidence
from forkmind.explain.steps import RunContext
from forkmind.wire.neutral import describe

_SHOWN_CHARACTERS = 160


def evidence(label: str, text: str) -> Evidence:
    """Evidence whose text is cut to one short line."""
    line = " ".join(text[: _SHOWN_CHARACTERS * 4].split())
    is_cut = len(line) > _SHOWN_CHARACTERS or len(text) > _SHOWN_CHARACTERS * 4
    return Evidence(label=label, text=line[:_SHOWN_CHARACTERS] + ("…" if is_cut else ""))


def call_of(result: ContextPiece) -> str:
    """The call that a result answers, as text."""
    if result.call is None:
        return "a call that is not in the request"
    if result.call.args.keys() == {"_raw"}:
        return str(result.call.args["_raw"])
    return describe(result.call)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share_of_input(run: RunContext, pieces: Iterable[ContextPiece]) -> float:
    """How much of all the run's input these pieces were, from 0 to 1."""
    total = sum(step.tokens for step in run.steps if step.was_read)
    return sum(piece.carried.tokens for piece in pieces) / total if total else 0
