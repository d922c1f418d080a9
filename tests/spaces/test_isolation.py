"""Random work against an oracle that keeps, for each session, what its model may see in each mode."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from forkmind import HeadMovedError

FIELDS = ("title", "objective", "summary", "decisions", "assumptions", "tasks", "openQuestions", "entities")
PICK = st.integers(0, 30)
HELD = st.none() | st.sets(st.integers(1, 4))


@dataclass
class Expected:
    """What the oracle knows of one session."""

    name: str
    line: list  # Its branch's checkpoints, oldest first. Sessions on one branch share the list.
    knows: int = 0  # How much of the line it has worked from.
    scope: int = 1
    fork_source: str | None = None
    mounted: str | None = None
    everything: list = field(default_factory=list)
    unsaved: list = field(default_factory=list)  # The turns that follow the session, and that no checkpoint holds.
    left_on_main: list = field(default_factory=list)  # Unsaved turns that a save from a mount left there.
    since_mount: list = field(default_factory=list)

    def sees(self):
        if self.mounted:
            return "MOUNTED", [self.mounted], self.since_mount
        if self.fork_source:
            return "FORKED", [self.fork_source], self.unsaved
        return ("HEAD", self.line[-self.scope :], self.unsaved) if self.line else ("FRESH", [], self.everything)


def test_no_request_holds_what_the_table_forbids(configure, upstream):
    numbers = itertools.count()
    reached = Counter()

    class Work(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.project = configure()
            self.space = self.project.spaces.create(f"s{next(numbers)}").name
            self.sessions = []
            self.ids = {}
            self.lines = {}
            self.main = []
            for _ in range(2):
                name = self.project.sessions.create(f"n{next(numbers)}", self.space).name
                self.sessions.append(Expected(name, self.main))
            self.chat(0, "openai")

        def session(self, at):
            return self.sessions[at % len(self.sessions)]

        def label(self, at):
            return list(self.ids)[at % len(self.ids)]

        def check(self, expected, sent, turns):
            mode, checkpoints, _ = expected.sees()
            assert re.findall(r"<(c\d+) (\w+)>", sent) == [(label, name) for label in checkpoints for name in FIELDS]
            assert re.findall(r"<t\d+>", sent) == turns
            reached[mode] += bool(turns)

        @rule(at=PICK, provider=st.sampled_from(["openai", "anthropic", "responses"]))
        def chat(self, at, provider):
            expected = self.session(at)
            text = f"<t{next(numbers)}>"
            self.project.sessions.chat(expected.name, text, provider=provider)
            self.check(
                expected,
                upstream.seen[-1].body.decode(),
                [*sorted(expected.sees()[2] * 2, key=lambda t: int(t[2:-1])), text],
            )
            expected.everything.append(text)
            (expected.since_mount if expected.mounted else expected.unsaved).append(text)
            expected.knows = expected.knows if expected.mounted or expected.fork_source else len(expected.line)

        @rule(at=PICK, holds=HELD)
        def save(self, at, holds):
            """`holds` numbers the turns that the draft was made from. None is a checkpoint written by hand."""
            expected = self.session(at)
            label = f"c{next(numbers)}"
            fields = {name: f"<{label} {name}>" for name in FIELDS}
            not_held = []
            if holds is not None:
                fields["turns"] = [number for number in holds if number <= len(expected.everything)]
                not_held = [text for text in expected.sees()[2] if expected.everything.index(text) + 1 not in holds]
                reached["not held"] += bool(not_held)
            if expected.mounted and expected.line is self.main:
                expected.left_on_main = expected.unsaved
            if not expected.mounted and expected.knows != len(expected.line):
                with pytest.raises(HeadMovedError):
                    self.project.checkpoints.create(expected.name, fields)
                fields["parent"] = self.ids[expected.line[-1]]
                reached["moved"] += 1
            self.ids[label] = self.project.checkpoints.create(expected.name, fields).id
            expected.line = list(self.lines[expected.mounted]) if expected.mounted else expected.line
            expected.line.append(label)
            self.lines[label] = list(expected.line)
            expected.knows = len(expected.line)
            expected.mounted = None
            expected.fork_source = None
            expected.unsaved = not_held

        @rule(at=PICK)
        def return_to_main(self, at):
            expected = self.session(at)
            self.project.sessions.attach(expected.name, self.space)
            if expected.line is self.main:
                return
            reached["returned"] += bool(expected.left_on_main)
            expected.unsaved = sorted(expected.left_on_main + expected.unsaved, key=expected.everything.index)
            expected.left_on_main = []
            expected.line = self.main
            expected.knows = len(self.main)
            expected.mounted = None
            expected.fork_source = None

        @precondition(lambda self: self.ids)
        @rule(at=PICK, which=PICK)
        def mount(self, at, which):
            expected = self.session(at)
            expected.mounted = self.label(which)
            expected.since_mount = []
            self.project.sessions.mount(expected.name, self.ids[expected.mounted])

        @rule(at=PICK)
        def unmount(self, at):
            self.project.sessions.unmount(self.session(at).name)
            self.session(at).mounted = None

        @precondition(lambda self: self.ids and len(self.sessions) < 4)
        @rule(which=PICK)
        def fork(self, which):
            label = self.label(which)
            name = self.project.sessions.fork(self.ids[label], f"n{next(numbers)}").name
            self.sessions.insert(0, Expected(name, list(self.lines[label]), len(self.lines[label]), fork_source=label))
            self.chat(0, "openai")

        @precondition(lambda self: self.ids)
        @rule(at=PICK, which=PICK, holds=HELD)
        def save_from_a_mount_and_return(self, at, which, holds):
            """These steps seldom meet by chance."""
            self.chat(at, "openai")
            self.mount(at, which)
            self.chat(at, "openai")
            self.save(at, holds)
            self.every_preview_agrees()
            self.return_to_main(at)

        @rule(at=PICK, scope=st.sampled_from([1, 3]))
        def set_scope(self, at, scope):
            self.session(at).scope = self.project.sessions.set(self.session(at).name, scope=scope).scope

        @invariant()
        def every_preview_agrees(self):
            for expected in self.sessions:
                seen = self.project.sessions.context(expected.name)
                assert seen.mode == expected.sees()[0]
                self.check(expected, str(seen.request), [text for text in expected.sees()[2] for _ in range(2)])

        def teardown(self):
            self.project.close()

    run_state_machine_as_test(
        Work, settings=settings(max_examples=10, stateful_step_count=30, suppress_health_check=list(HealthCheck))
    )
    for situation in ("FRESH", "HEAD", "MOUNTED", "FORKED", "moved", "not held", "returned"):
        assert reached[situation], reached
