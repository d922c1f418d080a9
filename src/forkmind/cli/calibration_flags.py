"""The flags with which both `pin` commands calibrate what they pin."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.regression.suites.calibrating import CalibrationOptions

_Calibration = partial(Option, rich_help_panel="Calibration")

Samples = Annotated[
    int | None,
    _Calibration("--calibrate", metavar="N", min=3, max=100, help="Send it N times, and fit its checks to that."),
]
MaxCalls = Annotated[int | None, _Calibration(min=1, help="Stop after this many calls in all. A retry counts too.")]
MaxCost = Annotated[float | None, _Calibration(min=0, help="Stop before the calls cost more than this.")]
Upstream = Annotated[str | None, _Calibration("--upstream", "-u", help="Another base URL for the samples.")]
Key = Annotated[
    str | None, _Calibration("--key", "-k", help="Default: FORKMIND_API_KEY, else the provider's variable.")
]


def calibration_options(
    samples: int | None, *, max_calls: int | None, max_cost: float | None, upstream: str | None, key: str | None
) -> "CalibrationOptions | None":
    """Check the flags before anything is pinned. Returns None if no calibration was asked for."""
    if samples is None:
        others = {"--max-calls": max_calls, "--max-cost": max_cost, "--upstream": upstream, "--key": key}
        for flag, value in others.items():
            if value is not None:
                raise InputError(f"{flag} is for the samples of --calibrate. A test's own limits start with --limit-.")
        return None

    from forkmind.regression.suites.calibrating import CalibrationOptions, check_calibration_options

    options = CalibrationOptions(samples=samples, max_calls=max_calls, max_cost=max_cost, upstream=upstream)
    check_calibration_options(options)
    return options
