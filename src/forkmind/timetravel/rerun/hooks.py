"""The hooks that answer and edit the calls of one execution of a rerun."""

from dataclasses import dataclass
from pathlib import Path

from forkmind.capture.hooks import Hook
from forkmind.history.clock import now_us
from forkmind.history.read.other_calls import other_calls_of
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Matcher, RunEnvironment
from forkmind.timetravel.rerun.cassette import Cassette
from forkmind.timetravel.rerun.live_editor import LiveEditor
from forkmind.timetravel.rerun.moved_answers import AnswerMover
from forkmind.timetravel.rerun.other_playback import OtherPlayback
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.rerun.playback import Playback
from forkmind.timetravel.rerun.received_keys import KeyGuard
from forkmind.timetravel.rerun.redacted_runs import secret_masking
from forkmind.timetravel.rerun.repeat_stopper import RepeatStopper


@dataclass(frozen=True, kw_only=True)
class RerunHooks:
    """The hooks of one execution: what the playback does not answer goes on to the editor.

    The stopper counts what those refuse. To stop the program, it must be among its companions too.
    """

    playback: Playback
    other_playback: OtherPlayback
    editor: LiveEditor
    stopper: RepeatStopper
    key_guard: KeyGuard | None = None  # For someone else's run.
    mover: AnswerMover | None = None  # For a copy at another path than the workspace's.

    @property
    def in_order(self) -> list[Hook]:
        hooks = [self.playback, self.mover, self.other_playback, self.editor, self.stopper, self.key_guard]
        return [hook for hook in hooks if hook]

    @property
    def first_refusal(self) -> str | None:
        """Why a request was refused for want of a recorded answer. A step's reason comes before an other call's."""
        other_reasons = (refusal.partition("\n")[0] for refusal in self.other_playback.refusals)
        return self.playback.first_refusal or next(other_reasons, None)

    @property
    def refused(self) -> int:
        return self.playback.refused + len(self.other_playback.refusals) + self.editor.refused


def hooks_for(plan: RerunPlan, edit: Edit, folder: Path, mover: AnswerMover | None = None) -> RerunHooks:
    """Make the hooks of one execution, given its edit and the folder that its program sees itself in."""
    environments = [RunEnvironment.of(plan.recorded), RunEnvironment(str(folder), now_us())]
    without_secrets = secret_masking(plan)
    as_recorded = mover.as_recorded if mover else str
    matcher = Matcher(plan.masks, environments, rewrite=lambda text: without_secrets(as_recorded(text)))
    cassette = Cassette(plan.recorded_calls, matcher)
    playback = Playback(
        cassette,
        offline=plan.options.offline,
        live_from=plan.live_from,
        allow_drift=plan.options.allow_drift,
        dictations=plan.dictations,
        diagnose=True,
    )
    editor = LiveEditor(plan.database, edit, unedited=playback.missed_calls, recorded_provider=_only_provider(plan))
    stopper = RepeatStopper()
    other_playback = OtherPlayback(
        other_calls_of(plan.database, plan.recorded.id, "provider"),
        matcher,
        offline=plan.options.offline,
        live_from=plan.live_from,
        on_refusal=stopper.note_refusal,
        drift_search=playback.drift_search,
        allow_drift=plan.options.allow_drift,
    )
    key_guard = KeyGuard(plan.redirection, plan.options) if plan.recorded.received else None
    return RerunHooks(
        playback=playback,
        other_playback=other_playback,
        editor=editor,
        stopper=stopper,
        key_guard=key_guard,
        mover=mover,
    )


def _only_provider(plan: RerunPlan) -> str | None:
    """The provider that gave all the recorded answers. None if there were several, or if that is unknown."""
    metas = [call.meta for call in plan.recorded_calls]
    was_redirected = plan.recorded.provider or plan.recorded.upstream
    if was_redirected and any(meta.served_from for meta in metas):  # A served call does not say who first answered it.
        return None
    names = {meta.provider if meta.route == "provider" else None for meta in metas}
    return names.pop() if len(names) == 1 else None
