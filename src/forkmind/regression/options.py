"""How pinned tests are run."""

from typing import Annotated

from msgspec import Meta, field

from forkmind.errors import InputError
from forkmind.history.models import Strict
from forkmind.regression.assertions import Share
from forkmind.regression.option_ranges import check_ranges
from forkmind.timetravel.edit.edits import Edit, check_edit


class RunOptions(Strict, frozen=True, kw_only=True):
    """The options of a test run.

    `only` holds names, and is empty for all. `max_steps`, `ignore_args`, `stub_missing` and `keep_going` are for
    trajectories. With `keep_going`, a trial that leaves an exact sequence is followed to its end, and still fails.
    """

    only: list[str] = []
    edit: Edit = field(default_factory=Edit)
    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    min_pass_rate: Share = 1.0
    jobs: Annotated[int, Meta(ge=1, le=256)] = 4
    retries: Annotated[int, Meta(ge=0, le=20)] = 2
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] = 600.0
    no_judge: bool = False
    judge_upstream: str | None = None
    update: bool = False
    max_steps: Annotated[int, Meta(ge=1)] | None = None
    ignore_args: bool = False
    stub_missing: bool = False
    keep_going: bool = False
    results: dict[str, str] = {}  # Fixed results for trajectories, by the tool's name. They go before a test's own.


def check_options(options: RunOptions) -> None:
    """Refuse options that are out of range or contradict each other. Making a `RunOptions` checks nothing."""
    check_ranges(options)
    check_edit(options.edit)
    if options.update and options.edit.hint:
        raise InputError(
            "A hint is not part of a test, so its answers cannot be a baseline. Drop the hint, or do not update.",
            options=("update",),
        )
