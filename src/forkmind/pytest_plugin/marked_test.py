"""One marked test behind the proxy: the calls that it makes, and what is wrong with them."""

import os
import threading
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import chain
from pathlib import Path

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.other_call import OtherCall
from forkmind.errors import ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import NewAttempt
from forkmind.masking.bodies import credential_fields
from forkmind.masking.names import secrets_in_environment, secrets_in_request, variables_by_value
from forkmind.providers.sdks import GEMINI_SDK
from forkmind.pytest_plugin.credentials import RecordingMatcher
from forkmind.pytest_plugin.made_call import MadeCall
from forkmind.pytest_plugin.recording import SavedCall, read_recording, recorded_call_of, recorded_other_call_of
from forkmind.pytest_plugin.scrubber import Scrubber
from forkmind.regression.request_pool import NewMessages, RequestPool
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.rerun.cassette import Cassette
from forkmind.timetravel.rerun.misses import describe_miss
from forkmind.timetravel.rerun.other_playback import OtherPlayback
from forkmind.timetravel.rerun.playback import Playback
from forkmind.wire.dialects import dialect_named
from forkmind.wire.gemini import GEMINI
from forkmind.wire.jsontext import Json, as_object, loads_or_text
from forkmind.wire.ollama.paths import is_ollamas_path

_OPEN_CALL_TIMEOUT_S = 60


class MarkedTest(Hook):
    """Collects one test's calls, and offline answers them from its recording.

    The hook's steps run on the proxy's thread, and the other methods on the test's.
    """

    def __init__(self, path: Path, command: str, *, offline: bool) -> None:
        """`path` is the test's recording, and `command` is the one that records it."""
        self.path = path
        self.offline = offline
        self.scrubber = Scrubber(secrets_in_environment(os.environ, ()))
        self.variables: set[str] = set()  # Those that hold the credentials in its requests.
        self.load_error: str | None = None  # Why the test cannot run at all.
        self.unrecorded: list[str] = []  # Its requests that no recording can hold.
        self.leaves_ollama_alone = False  # Its recording may be from a ForkMind that did not see Ollama's clients.
        self.steps = 0
        self.calls_begun = 0  # Steps and other calls.
        self._remedy = f"Record it with: {command}"
        self._miss_remedy = f"Is the change intended? {self._remedy}"
        self._cassette: Cassette | None = None
        self._playback: Playback | None = None
        self._other_playback: OtherPlayback | None = None
        self._pool = RequestPool()  # Of its requests.
        self._new_messages = NewMessages()  # Only those are searched for credentials.

        self._changed = threading.Condition()  # Guards all below.
        self._problems: list[str] = []
        self._open_steps: dict[int | None, Json | None] = {}  # The request of each call in flight.
        self._attempts: list[MadeCall] = []
        self._open_others: set[OtherCall] = set()
        self._other_calls: list[NewOtherCall] = []

    def load(self, masks: Masks) -> None:
        """Check the masks, and read the recording if the test is offline."""
        Matcher(masks, [])  # A bad mask is reported before anything is paid for.
        if not self.offline:
            return
        if not self.path.exists():
            raise InputError(f"This test has no recording at {self.path}\n{self._remedy}")
        saved = read_recording(self.path)
        calls = [recorded_call_of(call, step, self.scrubber) for step, call in enumerate(saved.calls, 1)]
        self.variables.update(saved.variables)
        paths = [call.path for call in saved.calls] + [call.path for call in saved.other_calls]
        if any(map(GEMINI.paths.claims, paths)):
            self.variables.add(GEMINI_SDK.key_variable)  # Google's client does not start without a key.
        self.leaves_ollama_alone = saved.format_version == 1 and not any(map(is_ollamas_path, paths))
        for request in _news_in(saved.calls):  # An older recording holds its credentials.
            self.scrubber.add_secrets_of(request)
        requests = chain(_news_in(saved.calls), (as_object(call.request) for call in saved.other_calls))
        matcher = RecordingMatcher(masks, _environments_on(saved.recorded_on), self.scrubber, requests)
        self._cassette = Cassette(calls, matcher)
        self._playback = Playback(self._cassette, offline=True, live_from=None, offline_remedy=self._miss_remedy)
        others = [recorded_other_call_of(call, self.scrubber) for call in saved.other_calls]
        self._other_playback = OtherPlayback(
            others, matcher, offline=True, live_from=None, offline_remedy=self._miss_remedy
        )

    @property
    def unused(self) -> int:
        """How many recorded calls the test has not made."""
        if self._cassette is None or self._other_playback is None:
            return 0
        return self._cassette.unused + len(self._other_playback.expected)

    async def before_other(self, call: OtherCall) -> None:
        self.calls_begun += 1
        if self.load_error:
            self.report_problem(self.load_error)
            raise InputError(self.load_error)
        self.scrubber.add_secrets(secrets_in_request(call.headers, call.query))
        self._note_credentials(as_object(loads_or_text(call.record.request)))
        if playback := self._other_playback:
            await playback.before_other(call)
            if call.record.meta.unsent:
                self.report_problem(f"{playback.refusals[-1]}\nThe recording is {self.path}\n{self._miss_remedy}")
        with self._changed:
            self._open_others.add(call)

    async def after_other(self, call: OtherCall) -> None:
        with self._changed:
            self._open_others.discard(call)
            self._other_calls.append(call.record)
            self._changed.notify_all()

    async def before_passing(self, method: str, path: str) -> None:
        if self.offline or self.load_error:
            problem = f"{method} {path} is not among the calls that ForkMind records. Stub that call."
            self.report_problem(problem)
            raise InputError(problem)
        self.unrecorded.append(f"{method} {path}")

    async def before_send(self, call: Call) -> None:
        self.steps += 1
        self.calls_begun += 1
        call.labels.step = self.steps
        if self.load_error:
            self.report_problem(self.load_error)
            raise InputError(self.load_error)
        self.scrubber.add_secrets(secrets_in_request(call.headers, call.query))
        request = self._pool.decode(call.dialect, call.content)
        self._note_credentials(self._new_messages.only(call.dialect, request or {}))
        if playback := self._playback:
            await playback.before_send(call)
            if call.labels.unsent:
                miss = describe_miss(playback.misses[-1])
                self.report_problem(f"{miss}\nThe recording is {self.path}\n{self._miss_remedy}")
        with self._changed:
            self._open_steps[call.labels.step] = request

    def _note_credentials(self, request: Json) -> None:
        self.scrubber.add_secrets_of(request)
        for field in credential_fields(request):
            variables = variables_by_value(dict(os.environ))
            self.variables.update(variables[secret] for secret in field.secrets(variables) if secret in variables)

    async def after_placing(self, call: Call, attempt: NewAttempt) -> None:
        if self._playback:
            await self._playback.after_placing(call, attempt)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if self._playback:
            await self._playback.after_commit(call, attempt)
        with self._changed:
            request = self._open_steps.pop(call.labels.step, None)
            self._changed.notify_all()
            if attempt:
                self._attempts.append(MadeCall.of(attempt, self._pool, request))

    def attempts(self) -> Sequence[MadeCall]:
        """The test's attempts, in the order that the calls arrived. It waits for those in flight."""
        with self._changed:
            self._wait_for_open_calls()
            return sorted(self._attempts, key=lambda attempt: attempt.meta.step or 0)

    def other_calls(self) -> Sequence[NewOtherCall]:
        """The test's other calls, in the order that they arrived. It waits for those in flight."""
        with self._changed:
            self._wait_for_open_calls()
            return sorted(self._other_calls, key=lambda call: call.meta.started_us)

    def answered_attempts(self) -> list[MadeCall]:
        """The test's attempts, where a background call has the answer that a poll brought."""
        polls = {call.meta.finishes: call for call in self.other_calls() if call.meta.finishes}
        return [attempt.finished_by(polls) for attempt in self.attempts()]

    def _wait_for_open_calls(self) -> None:
        if not self._changed.wait_for(lambda: not self._open_steps and not self._open_others, _OPEN_CALL_TIMEOUT_S):
            raise ForkMindError(f"A call is still open after {_OPEN_CALL_TIMEOUT_S} s. Read each stream or close it.")

    def report_problem(self, problem: str) -> None:
        """Have the test's current phase fail with this message."""
        with self._changed:
            self._problems.append(problem)

    def take_problems(self) -> list[str]:
        """The problems reported since this was last called, each once."""
        with self._changed:
            problems = self._problems
            self._problems = []
        return list(dict.fromkeys(problems))


def _news_in(calls: Sequence[SavedCall]) -> Iterator[Json]:
    """The recorded requests, each with only its new messages."""
    new_messages = NewMessages()
    for call in calls:
        yield new_messages.only(dialect_named(call.dialect), as_object(call.request))


def _environments_on(recorded_on: Sequence[date]) -> list[RunEnvironment]:
    """The days of the recording, and today, so that a request may mention one in place of another."""
    if not recorded_on:
        return []
    noons_us = [int(datetime.combine(day, time(12)).timestamp() * 1e6) for day in recorded_on]
    return [RunEnvironment("", moment_us) for moment_us in (*noons_us, now_us())]
