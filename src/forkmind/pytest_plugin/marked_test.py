"""One marked test behind the proxy: the calls that it makes, and what is wrong with them."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime, time
from pathlib import Path

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.errors import ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.history.records import NewAttempt
from forkmind.providers.credentials import secrets_in
from forkmind.pytest_plugin.recording import read_recording, recorded_call_of
from forkmind.pytest_plugin.scrubber import Scrubber
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.rerun.cassette import Cassette
from forkmind.timetravel.rerun.misses import describe_miss
from forkmind.timetravel.rerun.playback import Playback

_PATIENCE_S = 60


class MarkedTest(Hook):
    """Hooks run on the proxy's thread, and the rest on the test's."""

    def __init__(self, path: Path, command: str, *, offline: bool) -> None:
        """`command` is the one that records this test."""
        self.path, self.offline = path, offline
        self.places = Scrubber()
        self.obstacle: str | None = None  # Why the test cannot run at all.
        self.unrecorded: list[str] = []
        self._remedy = f"Record it with: {command}"
        self._miss_remedy = f"Is the change intended? {self._remedy}"
        self._problems: list[str] = []
        self.cassette: Cassette | None = None
        self._playback: Playback | None = None
        self._changed = threading.Condition()
        self._open: set[int | None] = set()
        self._recordings: list[NewAttempt] = []
        self.steps = 0

    def load(self, masks: Masks) -> None:
        Matcher(masks, [])  # A bad mask is reported before anything is paid for.
        if not self.offline:
            return
        if not self.path.exists():
            raise InputError(f"This test has no recording at {self.path}\n{self._remedy}")
        saved = read_recording(self.path)
        noons = [int(datetime.combine(day, time(12), UTC).timestamp() * 1e6) for day in saved.recorded_on]
        scenes = [RunEnvironment("", moment) for moment in (*noons, now_us())] if noons else []
        takes = [recorded_call_of(call, step, self.places) for step, call in enumerate(saved.calls, 1)]
        self.cassette = Cassette(takes, Matcher(masks, scenes, rewrite=self.places.hide))
        self._playback = Playback(self.cassette, offline=True, live_from=None, offline_remedy=self._miss_remedy)

    @property
    def unused(self) -> int:
        return self.cassette.unused if self.cassette else 0

    async def before_passing(self, method: str, path: str) -> None:
        if self.offline or self.obstacle:
            self.complain(said := f"{method} {path} is not a model's turn, so no recording holds it. Stub that call.")
            raise InputError(said)
        self.unrecorded.append(f"{method} {path}")

    async def before_send(self, call: Call) -> None:
        call.labels.step = self.steps = self.steps + 1
        if self.obstacle:
            self.complain(self.obstacle)
            raise InputError(self.obstacle)
        self.places.add_secrets(secrets_in(call.headers, call.query))
        if playback := self._playback:
            await playback.before_send(call)
            if call.labels.unsent:
                said = describe_miss(playback.misses[-1])
                self.complain(f"{said}\nThe recording is {self.path}\n{self._miss_remedy}")
        with self._changed:
            self._open.add(call.labels.step)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if self._playback:
            await self._playback.after_commit(call, attempt)
        with self._changed:
            self._recordings += [attempt] if attempt else []
            self._open.discard(call.labels.step)
            self._changed.notify_all()

    def recordings(self) -> Sequence[NewAttempt]:
        """In the order that the calls arrived, once those in flight have ended."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._open, _PATIENCE_S):
                raise ForkMindError(f"A call is still open after {_PATIENCE_S} s. Read each stream or close it.")
            return sorted(self._recordings, key=lambda one: one.meta.step or 0)

    def complain(self, problem: str) -> None:
        with self._changed:
            self._problems.append(problem)

    def new_problems(self) -> list[str]:
        with self._changed:
            problems, self._problems = self._problems, []
        return list(dict.fromkeys(problems))
