"""Suites from Python: `project.suites`, which runs cases and trajectories together."""

from collections.abc import Callable
from functools import partial

from forkmind.regression.suites.matrix import estimate_matrix, run_matrix
from forkmind.regression.suites.models import MatrixEstimate, MatrixOptions, MatrixReport, PastResult
from forkmind.regression.suites.past import past_results
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import run_blocking


class Suites:
    """A project's pinned tests of both kinds."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database

    def run(
        self,
        options: MatrixOptions | None = None,
        *,
        key: str | None = None,
        judge_key: str | None = None,
        allow_code: bool = False,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> MatrixReport:
        """Run the tests on each variant. A failure raises nothing, so check `ok`. `on_progress` counts trials."""
        work = partial(run_matrix, options=options or MatrixOptions(), judge_key=judge_key, on_progress=on_progress)
        return run_blocking(self._settings.allowing_code(allow_code), self._database, key, work)

    def estimate(
        self,
        options: MatrixOptions | None = None,
        *,
        key: str | None = None,
        judge_key: str | None = None,
        allow_code: bool = False,
    ) -> MatrixEstimate:
        """What that run is likely to take. Nothing is sent."""
        work = partial(estimate_matrix, options=options or MatrixOptions(), judge_key=judge_key)
        return run_blocking(self._settings.allowing_code(allow_code), self._database, key, work)

    def past_results(self, suite: str | None = None) -> list[PastResult]:
        """How one suite, or each, did in its earlier runs, oldest first."""
        return past_results(self._settings.store_dir, suite)
