"""Pinned tests from Python: `project.regressions` and `project.trajectories`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from forkmind.regression.accept import accept_trial
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import CaseFolder, Pins
from forkmind.regression.model import Pin
from forkmind.regression.options import RunOptions
from forkmind.regression.pin import pin_case, pin_trajectory
from forkmind.regression.results import Kind, Report
from forkmind.regression.run_pinning.pinning import PinnedRun, pin_run
from forkmind.regression.run_pinning.suite_files import remove_suite
from forkmind.regression.running import run_tests
from forkmind.regression.suites.calibrating import Calibration, CalibrationOptions, calibrate_tests
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import run_blocking


class _PinnedTests:
    """What pinned answers and pinned routes have in common."""

    _kind: Kind

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._folder = CaseFolder(settings.store_dir, self._kind)

    def list(self) -> Pins:
        """What is pinned, by name, and the files that cannot be read."""
        return self._folder.summaries()

    def remove(self, name: str) -> Pin:
        """Delete a pinned test's file."""
        return self._folder.remove(name)

    def remove_suite(self, name: str) -> Pins:
        """Delete the files of a suite's tests of this kind."""
        return remove_suite(self._settings.store_dir, self._kind, name)

    def pin_run(
        self,
        run: str,
        name: str,
        assertions: Assertions | RouteAssertions | None = None,
        *,
        system_file: str | None = None,
        tools: Sequence[dict[str, Any]] | None = None,
        model: str | None = None,
        subagents: bool = False,
    ) -> PinnedRun:
        """Pin each conversation of a run in the suite `name`. Without `assertions`, its tests keep their own."""
        return pin_run(
            self._settings,
            self._database,
            self._kind,
            run,
            name,
            assertions=assertions,
            system_file=system_file,
            tools=None if tools is None else list(tools),
            model=model,
            subagents=subagents,
        )

    def run(
        self,
        options: RunOptions | None = None,
        *,
        key: str | None = None,
        judge_key: str | None = None,
        allow_code: bool = False,
    ) -> Report:
        """Send the pinned requests again, and check the answers. `allow_code` lets the tests' own checks run."""
        work = partial(run_tests, kind=self._kind, options=options or RunOptions(), judge_key=judge_key)
        return run_blocking(self._settings.allowing_code(allow_code), self._database, key, work)

    def calibrate(
        self,
        *names: str,
        samples: int = 10,
        max_calls: int | None = None,
        max_cost: float | None = None,
        upstream: str | None = None,
        key: str | None = None,
    ) -> Calibration:
        """Send the named tests unchanged `samples` times, and fit their checks to that. Without names, take all."""
        options = CalibrationOptions(samples=samples, max_calls=max_calls, max_cost=max_cost, upstream=upstream)
        work = partial(calibrate_tests, kind=self._kind, names=names, options=options)
        return run_blocking(self._settings, self._database, key, work)

    def accept(self, name: str, ref: str) -> Pin:
        """Make a trial the baseline, given its `accept_ref`. Nothing is sent, and the assertions stay."""
        return accept_trial(self._settings, self._database, self._kind, name, ref)


class Regressions(_PinnedTests):
    """A project's pinned answers."""

    _kind = "case"

    def pin(
        self,
        ref: str,
        name: str,
        assertions: Assertions | None = None,
        *,
        system_file: str | None = None,
        tools: list[dict[str, Any]] | None = None,
        model: str | None = None,
    ) -> Pin:
        """Pin a node's answer. `system_file` is relative to the project.

        Without `assertions`, a name in use keeps its own.
        """
        return pin_case(self._settings, self._database, ref, name, assertions, system_file, tools=tools, model=model)


class Trajectories(_PinnedTests):
    """A project's pinned routes."""

    _kind = "trajectory"

    def pin(
        self,
        leaf: str,
        name: str,
        assertions: RouteAssertions | None = None,
        *,
        start: str | None = None,
        system_file: str | None = None,
        tools: list[dict[str, Any]] | None = None,
        model: str | None = None,
    ) -> Pin:
        """Pin the route from `start`, or else from the root, to `leaf`.

        Without `assertions`, a name in use keeps its own.
        """
        return pin_trajectory(
            self._settings, self._database, leaf, name, assertions, start, system_file, tools=tools, model=model
        )
