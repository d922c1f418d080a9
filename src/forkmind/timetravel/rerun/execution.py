"""One execution of a rerun: the hooks and companions that stand between its program and the recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from forkmind.capture.launch.companions import Companion
from forkmind.offload.hook import offload_companions
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.rerun.hooks import RerunHooks, hooks_for
from forkmind.timetravel.rerun.mcp_playback import McpPlayback, mcp_playback_for
from forkmind.timetravel.rerun.moved_answers import AnswerMover
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.rerun.web_playback import WebPlayback, web_companions, web_playback_for


@dataclass(frozen=True, kw_only=True)
class Execution:
    """What one execution of a plan runs with. Once its program has ended, they tell how it went."""

    hooks: RerunHooks
    mcp: McpPlayback
    web: WebPlayback
    companions: Sequence[Companion]


def prepare_execution(
    plan: RerunPlan, edit: Edit, folder: Path, *, store_seen_at: Path | None = None, mover: AnswerMover | None = None
) -> Execution:
    """Make the hooks and companions of one execution, whose program sees itself in `folder`."""
    hooks = hooks_for(plan, edit, folder, mover)
    mcp = mcp_playback_for(plan, folder, hooks.stopper.note_refusal)
    web = web_playback_for(plan, folder, hooks.stopper.note_refusal)
    companions: list[Companion] = [
        hooks.stopper,
        mcp,
        *web_companions(plan, web),
        *offload_companions(plan.settings, plan.recorded.offload, store_seen_at),
    ]
    return Execution(hooks=hooks, mcp=mcp, web=web, companions=companions)
