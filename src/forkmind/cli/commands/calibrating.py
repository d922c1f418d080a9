"""The part of both `pin` commands that follows `--calibrate`: sampling what was just pinned."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from forkmind.cli.render import terminal, wording
from forkmind.errors import ForkMindError

if TYPE_CHECKING:
    from forkmind.regression.model import Pin
    from forkmind.regression.run_pinning.pinning import PinnedRun
    from forkmind.regression.suites.calibrating import CalibratedTest, CalibrationOptions
    from forkmind.settings import Settings
    from forkmind.store.database import Database


def calibrate_pins(
    settings: "Settings", database: "Database", pins: "Sequence[Pin]", options: "CalibrationOptions", key: str | None
) -> "dict[str, Pin]":
    """Calibrate tests of one kind, and return their pins as they are then, by name. Raises unless all got samples."""
    from msgspec.structs import replace

    from forkmind.cli.render.verdicts import progress_bar
    from forkmind.regression.suites.calibrating import calibrate_tests
    from forkmind.timetravel.edit.dispatch import run_blocking

    done: list[CalibratedTest] = []
    work = partial(
        calibrate_tests,
        kind=pins[0].kind,
        names=[pin.name for pin in pins],
        options=options,
        on_estimate=_print_estimate,
        on_calibrated=done.append,
    )
    try:
        with progress_bar() as on_progress:
            calibration = run_blocking(settings, database, key, partial(work, on_progress=on_progress))
    except (KeyboardInterrupt, ForkMindError):
        _print_unfinished(pins, done)
        raise
    calls = wording.count(calibration.calls, "call")
    cost = "unknown" if calibration.cost is None or calibration.unpriced else wording.dollars(calibration.cost)
    terminal.note(wording.joined(calls, f"cost {cost}", f"run {calibration.run}"))
    if not calibration.ok:
        _print_unfinished(pins, done)
        causes = [calibration.stopped or "Some tests got too few answers.", *calibration.problems]
        raise ForkMindError(f"{' '.join(causes)} Pin again to calibrate the rest.")
    if calibration.stopped:
        terminal.notes([calibration.stopped])
    earlier_notes = {pin.name: pin.notes for pin in pins}
    return {
        test.pin.name: replace(test.pin, notes=earlier_notes[test.pin.name] + test.pin.notes)
        for test in calibration.tests
    }


def calibrate_run(
    settings: "Settings", database: "Database", pinned: "PinnedRun", options: "CalibrationOptions", key: str | None
) -> "PinnedRun":
    """Calibrate the tests that a run has just given, within one budget."""
    from msgspec.structs import replace

    pins = calibrate_pins(settings, database, pinned.new + pinned.updated, options, key)
    new = [pins[pin.name] for pin in pinned.new]
    updated = [pins[pin.name] for pin in pinned.updated]
    return replace(pinned, new=new, updated=updated)


def _print_estimate(calls: int, cost: float | None) -> None:
    price = "at an unknown price" if cost is None else f"for about {wording.dollars(cost)}"
    terminal.note(f"Calibrating takes about {wording.count(calls, 'call')}, {price}.")


def _print_unfinished(pins: "Sequence[Pin]", done: "Sequence[CalibratedTest]") -> None:
    """Say what was saved, since the command will print no result."""
    for pin in [*pins, *(test.pin for test in done)]:
        terminal.notes(f"{pin.name}: {note}" for note in pin.notes)
    calibrated = sum(test.calibrated for test in done)
    terminal.note(f"Pinned {wording.count(len(pins), 'test')}, and calibrated {calibrated}.")
