"""Random work against an oracle that keeps, for each session, the lists that the table describes."""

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


@dataclass
class Expected:
    name: str
    line: list  # Its branch's checkpoints, oldest first. Sessions on one branch share the list.
    knows: int = 0  # How much of the line it has worked from.
    scope: int = 1
    fork_source: str | None = None
    mounted: str | None = None
    everything: list = field(default_factory=list)
    since_save: list = field(default_factory=list)
    since_mount: list = field(default_factory=list)

    def sees(self):
        if self.mounted:
            return "MOUNTED", [self.mounted], self.since_mount
        if self.fork_source:
            return "FORKED", [self.fork_source], self.since_save
        return ("HEAD", self.line[-self.scope :], self.since_save) if self.line else ("FRESH", [], self.everything)


def test_no_request_holds_what_the_table_forbids(configure, upstream):
    numbers, reached = itertools.count(), Counter()

    class Work(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.project = configure()
            self.space = self.project.spaces.create(f"s{next(numbers)}").name
            self.sessions, self.ids, self.lines, main = [], {}, {}, []
            for _ in range(2):
                self.sessions.append(Expected(self.project.sessions.create(f"n{next(numbers)}", self.space).name, main))

        def session(self, at):
            return self.sessions[at % len(self.sessions)]

        def label(self, at):
            return list(self.ids)[at % len(self.ids)]

        def check(self, one, sent, turns):
            mode, checkpoints, _ = one.sees()
            assert re.findall(r"<(c\d+) (\w+)>", sent) == [(label, name) for label in checkpoints for name in FIELDS]
            assert re.findall(r"<t\d+>", sent) == turns
            reached[mode] += bool(turns)

        @rule(at=PICK, provider=st.sampled_from(["openai", "anthropic", "responses"]))
        def chat(self, at, provider):
            one, text = self.session(at), f"<t{next(numbers)}>"
            self.project.sessions.chat(one.name, text, provider=provider)
            self.check(
                one, upstream.seen[-1].body.decode(), [*sorted(one.sees()[2] * 2, key=lambda t: int(t[2:-1])), text]
            )
            one.everything.append(text)
            (one.since_mount if one.mounted else one.since_save).append(text)
            one.knows = one.knows if one.mounted or one.fork_source else len(one.line)

        @rule(at=PICK)
        def save(self, at):
            one, label = self.session(at), f"c{next(numbers)}"
            fields = {name: f"<{label} {name}>" for name in FIELDS}
            if not one.mounted and one.knows != len(one.line):
                with pytest.raises(HeadMovedError):
                    self.project.checkpoints.create(one.name, fields)
                fields["parent"] = self.ids[one.line[-1]]
                reached["moved"] += 1
            self.ids[label] = self.project.checkpoints.create(one.name, fields).id
            one.line = list(self.lines[one.mounted]) if one.mounted else one.line
            one.line.append(label)
            self.lines[label] = list(one.line)
            one.knows, one.mounted, one.fork_source, one.since_save = len(one.line), None, None, []

        @precondition(lambda self: self.ids)
        @rule(at=PICK, which=PICK)
        def mount(self, at, which):
            one = self.session(at)
            one.mounted, one.since_mount = self.label(which), []
            self.project.sessions.mount(one.name, self.ids[one.mounted])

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

        @rule(at=PICK, scope=st.sampled_from([1, 3]))
        def set_scope(self, at, scope):
            self.session(at).scope = self.project.sessions.set(self.session(at).name, scope=scope).scope

        @invariant()
        def every_preview_agrees(self):
            for one in self.sessions:
                seen = self.project.sessions.context(one.name)
                assert seen.mode == one.sees()[0]
                self.check(one, str(seen.request), [text for text in one.sees()[2] for _ in range(2)])

        def teardown(self):
            self.project.close()

    run_state_machine_as_test(
        Work, settings=settings(max_examples=20, stateful_step_count=30, suppress_health_check=list(HealthCheck))
    )
    assert all(reached[one] for one in ("FRESH", "HEAD", "MOUNTED", "FORKED", "moved")), reached
