"""How a rerun went: what was served, what that saved, and why it failed."""

import math

from forkmind.history.models import Model
from forkmind.history.other_calls import OtherCallMeta
from forkmind.history.read.other_calls import other_call_that_paid
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.history.workspace.reading import read_workspace
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.store.rows import AttemptRow
from forkmind.timetravel.rerun.cassette import Miss
from forkmind.timetravel.rerun.drift_search import Drift
from forkmind.timetravel.rerun.execution import Execution
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.rerun.remedies import AnyMiss, Remedy, remedies_for
from forkmind.timetravel.rerun.workplace import RerunCheck


class Rerun(Model, frozen=True):
    """How a rerun went. `run` is the new run, and `failure` says why it is not `ok`.

    `cost_saved` is null when no served step had a known price. `dictated` counts the steps that got an answer of
    the user's, and `remedies` are the options that may get a rerun past its `misses`.
    """

    run: str
    rerun_of: str
    ok: bool
    exit_code: int
    served: int
    live: int
    refused: int
    unused: int
    input_tokens_saved: int
    output_tokens_saved: int
    cost_saved: float | None
    misses: list[Miss]
    drift: list[Drift]
    dictated: int
    remedies: list[Remedy]
    other_served: int = 0  # Of the other calls to a provider. `served` and `live` count steps.
    other_live: int = 0
    web_served: int = 0  # Of the web requests, if the run recorded those.
    web_live: int = 0
    mcp_served: int = 0  # Of the calls to wrapped MCP servers.
    mcp_live: int = 0
    failure: str | None = None
    check: RerunCheck | None = None
    cut_short: bool = False  # A limit or an interruption ended it, so it says nothing of the program.
    workspace: str | None = None  # Its copy of the workspace, if that was kept.
    notes: list[str] = []  # How its copy differs from what was asked for.
    output: str | None = None  # The end of what it printed, if that was not shown.


def result_of(plan: RerunPlan, execution: Execution, new_run: RunRecord) -> Rerun:
    """Sum up an execution whose program has ended."""
    database = plan.database
    hooks = execution.hooks
    with database.read() as connection:
        served = [graph.attempt_with_id(connection, recorded.meta.id) for recorded in hooks.playback.served]
        paid_others = [other_call_that_paid(connection, call.meta) for call in hooks.other_playback.served]
    paid_attempts = [attempt_that_paid(database, attempt) for attempt in served if attempt]
    paid: list[AttemptRow | OtherCallMeta] = [*paid_attempts, *paid_others]
    costs = [call.cost for call in paid if call.cost is not None]
    has_unpriced = any(attempt.cost is None and attempt.state != "error" for attempt in paid_attempts)
    has_unpriced = has_unpriced or any(call.cost is None and call.model for call in paid_others)
    failure = _failure(plan, execution, new_run.exit_code or 0) or _unmet_request(plan, execution)
    if execution.mcp.refusals:  # The error that the program got explains whatever went wrong after it.
        failure = f"An MCP call was refused: {execution.mcp.refusals[0]}"
    if execution.web.refusals:
        failure = f"A request was refused: {execution.web.refusals[0]}"
    return Rerun(
        run=new_run.id,
        rerun_of=plan.recorded.id,
        ok=failure is None,
        exit_code=new_run.exit_code or 0,
        served=len(hooks.playback.served),
        live=hooks.editor.sent,
        other_served=len(hooks.other_playback.served),
        other_live=hooks.other_playback.sent,
        web_served=execution.web.cassette.served,
        web_live=execution.web.sent,
        mcp_served=execution.mcp.cassette.served,
        mcp_live=execution.mcp.sent,
        refused=hooks.refused + len(execution.web.refusals) + len(execution.mcp.refusals),
        unused=hooks.playback.cassette.unused,
        input_tokens_saved=sum(call.input_tokens or 0 for call in paid),
        output_tokens_saved=sum(call.output_tokens or 0 for call in paid),
        cost_saved=sum(costs) if costs and not has_unpriced else None,
        misses=hooks.playback.misses,
        drift=hooks.playback.drift,
        dictated=hooks.playback.dictated,
        remedies=_remedies(plan, execution, new_run),
        failure=failure,
    )


def _failure(plan: RerunPlan, execution: Execution, exit_code: int) -> str | None:
    """Why a rerun failed. A program may catch a refusal, or ask nothing, and still exit with 0."""
    hooks = execution.hooks
    if hooks.stopper.stopped:
        reason = hooks.first_refusal or "The error that it got says why."
        return f"The program kept sending a refused request, so it was stopped. {reason}"
    if hooks.first_refusal:
        return f"A request was refused: {hooks.first_refusal}"
    if hooks.refused:
        return "A request could not be edited, so it was not sent. The error that it got says why."
    if exit_code:
        return f"The program exited with {exit_code}."
    was_answered = hooks.playback.dictated or hooks.playback.served or hooks.other_playback.served
    tool_answers = execution.web.cassette.served + execution.mcp.cassette.served
    needs_only_tools = tool_answers and not plan.recorded_calls
    if plan.options.offline and not was_answered and not needs_only_tools:
        return (
            "The program asked for none of the recorded answers, so nothing was checked. "
            "Check the command, and that its client takes its base URL from the environment."
        )
    return None


def _unmet_request(plan: RerunPlan, execution: Execution) -> str | None:
    """What the user asked for and did not get, though the program ended well."""
    hooks = execution.hooks
    if hooks.playback.unspoken:
        return f"The program never came to step {min(hooks.playback.unspoken)}, so its dictated answer was not given."
    if unapplied := hooks.editor.standing_edits.unapplied:
        return f"No live request had {' or '.join(unapplied)}, so that edit was never made."
    if unmade := hooks.editor.prompt_check.unmade:
        return f"{unmade[0].in_words()} matched no live request, so that edit was never made."
    return _unused_calls(plan, execution) if plan.options.strict else None


def _unused_calls(plan: RerunPlan, execution: Execution) -> str | None:
    """What a strict rerun fails for. From where it was told to leave the recording, it need not ask for the rest."""
    hooks = execution.hooks
    leaves_at = min(plan.live_from or math.inf, min(plan.dictations, default=math.inf))
    unused_steps = [step for step in hooks.playback.cassette.unused_steps if step < leaves_at]
    if unused_steps:
        return (
            f"The program did not ask for {len(unused_steps)} of the recorded answers, first that of step "
            f"{unused_steps[0]}, and this rerun is strict."
        )
    others = [*hooks.other_playback.expected, *execution.web.cassette.unused, *execution.mcp.cassette.unused]
    unused_others = [call.meta for call in others if call.meta.after_step < leaves_at]
    if unused_others and leaves_at > 1:
        return (
            f"The program did not make {len(unused_others)} of the recorded other calls, first "
            f"{unused_others[0].method} {unused_others[0].path}, and this rerun is strict."
        )
    return None


def _remedies(plan: RerunPlan, execution: Execution, new_run: RunRecord) -> list[Remedy]:
    """What follows a dictated answer is the user's own doing, and has no remedy."""
    hooks = execution.hooks
    # A program may trip over the files that it left behind, before it sends a request that differs.
    newly_fails = bool(new_run.exit_code) and not plan.recorded.exit_code and not hooks.editor.sent
    misses: list[AnyMiss] = [*hooks.playback.misses, *hooks.other_playback.misses]
    misses += [*execution.web.misses, *execution.mcp.misses]
    if hooks.playback.dictated or not (misses or hooks.refused or execution.web.refusals or newly_fails):
        return []
    with plan.database.read() as connection:
        workspace = None if plan.options.restore else read_workspace(connection, plan.recorded.id)
    if workspace and plan.recorded.received:
        return [Remedy(option="restore_all", reason="The run is someone else's, and its files were not restored.")]
    changed_files = [change.path for change in workspace.changed_files()] if workspace else []
    has_web_calls = plan.recorded.http is not None
    return remedies_for(misses, unrestored_files=changed_files, has_web_calls=has_web_calls)


def attempt_that_paid(database: Database, attempt: AttemptRow) -> AttemptRow:
    """The attempt that paid for an answer that may since have been served many times."""
    while source := decode_record(attempt.sending, AttemptMeta).served_from:
        with database.read() as connection:
            earlier = graph.attempt_with_id(connection, source)
        if earlier is None or earlier.started_us >= attempt.started_us:
            break
        attempt = earlier
    return attempt
