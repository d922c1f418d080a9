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

    @property
    def in_order(self) -> list[Hook]:
        guards = [self.key_guard] if self.key_guard else []
        return [self.playback, self.other_playback, self.editor, self.stopper, *guards]

    @property
    def first_refusal(self) -> str | None:
        """Why a request was refused for want of a recorded answer. A step's reason comes before an other call's."""
        other_reasons = (refusal.partition("\n")[0] for refusal in self.other_playback.refusals)
        return self.playback.first_refusal or next(other_reasons, None)

    @property
    def refused(self) -> int:
        return self.playback.refused + len(self.other_playback.refusals) + self.editor.refused


def hooks_for(plan: RerunPlan, edit: Edit, folder: Path) -> RerunHooks:
    """Make the hooks of one execution, given its edit and the folder that its program sees itself in."""
    environments = [RunEnvironment.of(plan.recorded), RunEnvironment(str(folder), now_us())]
    matcher = Matcher(plan.masks, environments, rewrite=secret_masking(plan))
    cassette = Cassette(plan.recorded_calls, matcher)
    playback = Playback(
        cassette,
        offline=plan.options.offline,
        live_from=plan.live_from,
        allow_drift=plan.options.allow_drift,
        dictations=plan.dictations,
        diagnose=True,
    )
    editor = LiveEditor(plan.database, edit, unedited=playback.missed_calls)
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
        playback=playback, other_playback=other_playback, editor=editor, stopper=stopper, key_guard=key_guard
    )
