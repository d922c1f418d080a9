"""What the user can do about a rerun's misses. Each remedy names an option, and the surface says how to give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from forkmind.history.models import Model
from forkmind.timetravel.rerun.cassette import Miss
from forkmind.timetravel.rerun.other_matching import OtherMiss

_MOST_NAMED_FILES = 3


class Remedy(Model, frozen=True):
    """An option that may get the rerun past a miss, and why. `values` are the regular expressions for `ignore`.

    `http` is an option of a new recording, and the others are options of the rerun.
    """

    option: Literal["restore", "restore_all", "ignore", "http", "allow_drift"]
    reason: str
    values: list[str] = []


@dataclass(frozen=True, kw_only=True)
class ToolMiss:
    """A web request or an MCP call that matched nothing. With `masks`, if it has any, it would have."""

    name: str
    masks: list[str]


AnyMiss = Miss | OtherMiss | ToolMiss


def remedies_for(misses: Sequence[AnyMiss], *, unrestored_files: Sequence[str], has_web_calls: bool) -> list[Remedy]:
    """The remedies for a rerun that left its recording, the most faithful first.

    `unrestored_files` are those that the run changed, if the rerun did not undo that. `has_web_calls` says that the
    run's web traffic was recorded.
    """
    remedies = []
    if unrestored_files:
        named = ", ".join(unrestored_files[:_MOST_NAMED_FILES])
        others = len(unrestored_files) - _MOST_NAMED_FILES
        files = f"{named} and {others} more" if others > 0 else named
        remedies.append(Remedy(option="restore", reason=f"The run changed {files}."))

    masked = [miss for miss in misses if miss.masks]
    if masked:
        patterns = dict.fromkeys(pattern for miss in masked for pattern in miss.masks)
        reason = f"{_name_of(masked[0])} differs only in a clock, an id or a temporary path."
        remedies.append(Remedy(option="ignore", reason=reason, values=list(patterns)))

    drifted = [miss for miss in misses if not isinstance(miss, ToolMiss) and miss.only_drift]
    if drifted:
        reason = f"{_name_of(drifted[0])} differs only in what the program observed."
        remedies.append(Remedy(option="allow_drift", reason=reason))
    if drifted and not has_web_calls:
        remedies.append(Remedy(option="http", reason="The run's web requests, if it made any, were not recorded."))
    return remedies


def _name_of(miss: AnyMiss) -> str:
    return f"Step {miss.step}" if isinstance(miss, Miss) else miss.name
