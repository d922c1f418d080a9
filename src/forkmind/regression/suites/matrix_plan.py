"""All that happens before a matrix sends its first call: choosing, checking and estimating."""

import sys
from dataclasses import dataclass
from functools import partial

from forkmind.capture.request_thread import RequestThread
from forkmind.errors import InputError
from forkmind.regression.budget import Budget
from forkmind.regression.planning import Plan, plan_tests
from forkmind.regression.preparing import PreparedTest
from forkmind.regression.suites.estimate import Estimator
from forkmind.regression.suites.last_failed import choose_failed
from forkmind.regression.suites.models import MatrixEstimate, MatrixOptions
from forkmind.regression.suites.selection import ChosenTests, select_tests
from forkmind.regression.suites.table import Table
from forkmind.regression.suites.variants import changes_nothing, variants_of
from forkmind.timetravel.edit.dispatch import Dispatcher


@dataclass(frozen=True, kw_only=True)
class MatrixPlan:
    """A matrix that is ready to run, with its empty table and its unspent budget."""

    selection: ChosenTests
    plan: Plan
    estimate: MatrixEstimate
    table: Table
    budget: Budget


async def plan_matrix(
    dispatcher: Dispatcher, thread: RequestThread, options: MatrixOptions, judge_key: str | None
) -> MatrixPlan:
    """Raise InputError for whatever would keep the matrix from running."""
    store = dispatcher.settings.store_dir
    variants = variants_of(options)
    names = list(variants)
    selection = await thread.run(partial(select_tests, store, options.only, options.kind))
    entries = selection.chosen
    notes: list[str] = []
    if options.failed:
        entries, notes = await thread.run(partial(choose_failed, store, selection, names))

    estimator = Estimator(settings=dispatcher.settings)
    unchanged: list[list[bool]] = [[] for _ in names]  # For each variant, and then for each test.

    def look_at(column: int, prepared: PreparedTest, misses: list[str]) -> None:
        unchanged[column].append(changes_nothing(dispatcher, prepared, len(misses)))
        estimator.add(prepared)

    plan = await plan_tests(dispatcher, thread, entries, list(variants.values()), judge_key, look_at)
    budget = budget_for(options.max_calls, options.max_cost, estimator)
    notes += _warnings_by_name(names, plan.warnings)
    for name, flags in zip(names, unchanged, strict=True):
        if flags and all(flags):
            notes.append(f"The variant {name} changes nothing: its tests run as they are pinned.")
    is_too_dear = budget.max_cost is not None and estimator.known_cost > budget.max_cost
    if is_too_dear or estimator.calls > budget.max_calls:
        notes.append("The estimate is over the limit, so some tests will probably not be run.")
    estimate = MatrixEstimate(
        scenarios=len(entries),
        variants=names,
        trials=plan.trial_count,
        calls=estimator.calls,
        cost=estimator.cost,
        notes=notes,
        problems=[file.problem for file in selection.unusable],
    )
    table = Table(entries, names, unchanged)
    return MatrixPlan(selection=selection, plan=plan, estimate=estimate, table=table, budget=budget)


def _warnings_by_name(names: list[str], warnings: list[list[str]]) -> list[str]:
    """Give each warning once, and name its variant unless it holds for all."""
    notes = []
    for name, own_warnings in zip(names, warnings, strict=True):
        for warning in own_warnings:
            holds_for_all = all(warning in others for others in warnings)
            notes.append(warning if holds_for_all else f"{name}: {warning}")
    return list(dict.fromkeys(notes))


def budget_for(max_calls: int | None, max_cost: float | None, estimator: Estimator) -> Budget:
    """Make a run's budget. Raises InputError if its cost is limited, but a price is unknown."""
    if max_cost is not None and estimator.unpriced_model:
        raise InputError(
            f"The price of {estimator.unpriced_model} is unknown, so a limit on the cost cannot be kept. "
            "Limit the calls instead, or give the model a price as docs/costs.md says.",
            options=("max_calls",),
        )
    return Budget(max_calls=max_calls or sys.maxsize, max_cost=max_cost, dearest_call=estimator.dearest_call)
