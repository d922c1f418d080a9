"""The hooks that answer and edit the calls of one execution of a rerun."""

from dataclasses import dataclass
from pathlib import Path

from forkmind.capture.hooks import Hook
from forkmind.history.clock import now_us
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Matcher, RunEnvironment
from forkmind.timetravel.rerun.cassette import Cassette
from forkmind.timetravel.rerun.live_editor import LiveEditor
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.rerun.playback import Playback
from forkmind.timetravel.rerun.repeat_stopper import RepeatStopper


@dataclass(frozen=True, kw_only=True)
class RerunHooks:
    """The hooks of one execution: what the playback does not answer goes on to the editor.

    The stopper counts what those two refuse. To stop the program, it must be among its companions too.
    """

    playback: Playback
    editor: LiveEditor
    stopper: RepeatStopper

    @property
    def in_order(self) -> list[Hook]:
        return [self.playback, self.editor, self.stopper]

    @property
    def refused(self) -> int:
        return self.playback.refused + self.editor.refused


def hooks_for(plan: RerunPlan, edit: Edit, folder: Path) -> RerunHooks:
    """Make the hooks of one execution, given its edit and the folder that its program sees itself in."""
    environments = [RunEnvironment.of(plan.recorded), RunEnvironment(str(folder), now_us())]
    cassette = Cassette(plan.recorded_calls, Matcher(plan.masks, environments))
    playback = Playback(
        cassette,
        offline=plan.options.offline,
        live_from=plan.live_from,
        allow_drift=plan.options.allow_drift,
        dictations=plan.dictations,
        diagnose=True,
    )
    editor = LiveEditor(plan.database, edit, unedited=playback.missed_calls)
    return RerunHooks(playback=playback, editor=editor, stopper=RepeatStopper())
