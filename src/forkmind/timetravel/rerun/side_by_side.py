"""Reruns side by side: each edit several times, each time in a copy of its own, summed up by edit."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import replace
from pathlib import Path

from forkmind.errors import ForkMindError, InputError
from forkmind.history.models import Model
from forkmind.history.read.runs import check_run_name, get_run, steps_of
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.rerun.control import RerunControl
from forkmind.timetravel.rerun.input_choice import choose_input
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import RerunPlan, plan_rerun
from forkmind.timetravel.rerun.rerun import rerun
from forkmind.timetravel.rerun.result import Rerun, attempt_that_paid

log = logging.getLogger("forkmind")

DEFAULT_JOBS = 4
MAX_RERUNS = 1000


class RerunVariant(Model, frozen=True):
    """The reruns of one edit. The figures are means over the `finished` ones, and null if unknown.

    A rerun that was cut short by a limit or an interruption is in `reruns`, but is not finished.
    """

    name: str
    finished: int
    passed: int
    pass_rate: float | None
    steps: float | None
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    reruns: list[Rerun]


class RerunTable(Model, frozen=True):
    """Reruns that went side by side. It is `ok` if all ran and passed, and `stopped` says why not all ran."""

    rerun_of: str
    ok: bool
    repeat: int
    variants: list[RerunVariant]
    stopped: str | None = None


def rerun_side_by_side(
    settings: Settings,
    database: Database,
    run: str,
    command: Sequence[str],
    cwd: Path,
    options: RerunOptions,
    edits: Sequence[Edit],
    *,
    repeat: int = 1,
    jobs: int = DEFAULT_JOBS,
    on_result: Callable[[str, Rerun], None] = lambda name, result: None,
) -> RerunTable:
    """Rerun a run `repeat` times with each edit. A KeyboardInterrupt ends the reruns, and gives those that are done."""
    _check_counts(len(edits), repeat, jobs)
    if options.name is not None:
        check_run_name(f"{options.name}-{len(edits) * repeat}")
    names = _variant_names(edits)
    control = RerunControl(max_calls=options.max_calls, max_cost=options.max_cost)
    plans = [plan_rerun(settings, database, run, command, cwd, replace(options, edit=edit)) for edit in edits]
    recorded = plans[0].recorded
    for note in (*plans[0].redirection.notes, _estimate(plans, repeat)):
        log.warning("%s", note)
    shared_input = choose_input(database, recorded, shared=True)

    def run_one(edit: Edit, number: int) -> Rerun | None:
        if control.stopped_because:
            return None
        name = f"{options.name}-{number}" if options.name else None
        own_options = replace(options, edit=edit, name=name, in_copy=True, quiet=True)
        return rerun(settings, database, recorded.id, command, cwd, own_options, control=control, stdin=shared_input)

    variant_of: dict[Future[Rerun | None], str] = {}
    errors: list[str] = []
    with ThreadPoolExecutor(jobs, thread_name_prefix="forkmind-rerun") as pool:
        try:
            for _ in range(repeat):  # In rounds, so that an early stop leaves each edit about as many.
                for name, edit in zip(names, edits, strict=True):
                    variant_of[pool.submit(run_one, edit, len(variant_of) + 1)] = name
            for future in as_completed(variant_of):
                if result := future.result():
                    on_result(variant_of[future], result)
        except KeyboardInterrupt:
            control.interrupt()
        except BaseException as error:
            has_results = any(map(_finished_result, variant_of))
            control.interrupt()
            if not (has_results and isinstance(error, ForkMindError)):
                raise
            errors.append(str(error))
        wait(variant_of)

    variants = []
    for name in names:
        results = [_finished_result(future) for future, variant in variant_of.items() if variant == name]
        variants.append(_variant(database, name, [result for result in results if result]))
    is_complete = all(variant.finished == repeat for variant in variants)
    return RerunTable(
        rerun_of=recorded.id,
        ok=all(variant.passed == repeat for variant in variants),
        repeat=repeat,
        variants=variants,
        stopped=None if is_complete else next(iter(errors), control.stopped_because or "A rerun was interrupted."),
    )


def _finished_result(future: "Future[Rerun | None]") -> Rerun | None:
    return future.result() if future.done() and not future.exception() else None


def _check_counts(edits: int, repeat: int, jobs: int) -> None:
    if not (isinstance(repeat, int) and 1 <= repeat * edits <= MAX_RERUNS):
        raise InputError(
            f"From 1 to {MAX_RERUNS:,} reruns can go side by side, not {edits} times {repeat!r}.", options=("repeat",)
        )
    if not (isinstance(jobs, int) and jobs >= 1):
        raise InputError(f"At least one rerun must run at a time, not {jobs!r}.", options=("jobs",))


def _variant_names(edits: Sequence[Edit]) -> list[str]:
    """A name for each edit's row. Those that would share one are numbered."""
    names = [edit.name or edit.hint or edit.model or "rerun" for edit in edits]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]


def _estimate(plans: Sequence[RerunPlan], repeat: int) -> str:
    """Say about how much the reruns will spend, if their live steps are like the recorded ones."""
    plan = plans[0]
    reruns = len(plans) * repeat
    heading = "1 rerun" if reruns == 1 else f"{reruns} reruns"
    if plan.options.offline:
        return f"{heading}, offline and at no cost."
    with plan.database.read() as connection:
        steps = [attempt for _, attempt in steps_of(connection, plan.recorded.id)]
    paid = [attempt_that_paid(plan.database, attempt) for attempt in steps]
    live = [attempt for each_plan in plans for attempt in paid[(each_plan.live_from or 1) - 1 :]]
    tokens = repeat * sum((attempt.input_tokens or 0) + (attempt.output_tokens or 0) for attempt in live)
    costs = [attempt.cost for attempt in live if attempt.cost is not None]
    cost = f"${repeat * sum(costs):,.4f} at the recorded model's prices" if costs else "an unknown cost"
    spending = f"about {repeat * len(live):,} live calls, {tokens:,} tokens and {cost}"
    if live and not tokens:  # The provider gave no usage, or the run that paid for these answers was removed.
        spending = f"about {repeat * len(live):,} live calls, at an unknown cost"
    if all(each_plan.live_from is None for each_plan in plans):
        return f"{heading}. Only what the recording lacks goes live. If that were every step: {spending}."
    return f"{heading}: {spending}."


def _variant(database: Database, name: str, reruns: list[Rerun]) -> RerunVariant:
    finished = [result for result in reruns if not result.cut_short]
    totals = [get_run(database, result.run).totals for result in finished]
    costs = [total.cost for total in totals if total.cost is not None and not total.unpriced]
    return RerunVariant(
        name=name,
        finished=len(finished),
        passed=sum(result.ok for result in finished),
        pass_rate=_mean([result.ok for result in finished]),
        steps=_mean([total.attempts for total in totals]),
        input_tokens=_mean([total.input_tokens or 0 for total in totals]),
        output_tokens=_mean([total.output_tokens or 0 for total in totals]),
        cost=_mean(costs) if len(costs) == len(totals) else None,
        reruns=reruns,
    )


def _mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
