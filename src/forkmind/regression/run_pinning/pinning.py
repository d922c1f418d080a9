"""Pins each scenario of a run as a test of one suite. Either every test is written, or none."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.models import Model
from forkmind.history.read.request_reader import MissingHistoryError
from forkmind.history.read.steps.exchanges import Exchange
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import id_for
from forkmind.regression.credentials import hide_credentials
from forkmind.regression.empty_tests import empty_test_notes
from forkmind.regression.model import Pin, Pinned, Step
from forkmind.regression.pin import checked_prompt_file, likely_mistakes, recording_notes, validated
from forkmind.regression.results import Kind
from forkmind.regression.run_pinning.naming import check_suite_name, name_scenarios
from forkmind.regression.run_pinning.pairing import pair_scenarios
from forkmind.regression.run_pinning.scenarios import RecordedScenario, find_runs, find_scenarios, locate_step
from forkmind.regression.run_pinning.suite_files import SuiteFiles
from forkmind.regression.run_pinning.traits import Traits, messages_of
from forkmind.regression.step_reader import StepReader
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database
from forkmind.timetravel.compare.tasks import task_of
from forkmind.wire.jsontext import Json

_Checks = TypeVar("_Checks", Assertions, RouteAssertions)


class PinnedRun(Model, frozen=True):
    """What pinning a run did to a suite. The `gone` tests are not in the run, and their files are kept.

    `notes` are about the run or about all its tests. Each test has its own `notes` too.
    """

    suite: str
    kind: Kind
    runs: list[str]
    new: list[Pin]
    updated: list[Pin]
    gone: list[Pin]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class _Outline:
    """A test without its requests."""

    pin: Pin
    assertions: Assertions | RouteAssertions
    traits: Traits


@dataclass(kw_only=True)
class _TestMaker:
    """Makes the suite's tests one by one, and keeps only their summaries."""

    settings: Settings
    files: SuiteFiles
    earlier: dict[str, _Outline]
    keeps_checks: bool
    start: Assertions | RouteAssertions  # Of a test that keeps none.
    start_file: str | None
    revise: Callable[[Any], Any] | None
    system_file: str | None
    tools: list[Json] | None
    model: str | None
    made: list[Pin] = field(default_factory=list)

    def make(self, connection: Connection, scenario: RecordedScenario, name: str) -> Pinned:
        kind = self.files.folder.kind
        before = self.earlier.get(name)
        checks: Any = self.start
        kept_file = self.start_file
        if before and self.keeps_checks:
            checks = before.assertions
            kept_file = before.pin.system_file
        if self.revise:
            checks = self.revise(checks)
        reader = StepReader(tools=self.tools, model=self.model)
        path = scenario.path[-1:] if kind == "case" else scenario.path
        steps, credential_notes = hide_credentials(self.settings, _read_steps(connection, reader, path))
        test = Pinned(
            name=name,
            id=before.pin.id if before else id_for(name),
            path=self.files.file_for(name),
            steps=steps,
            assertions=validated(checks, kind, self.settings),
            created_at=to_iso(now_us()),
            description=before.pin.description if before else None,
            system_file=checked_prompt_file(self.files.folder, self.system_file or kept_file),
        )
        notes = scenario.notes + (_changes(before, _outline(test)) if before else [])
        notes += credential_notes + likely_mistakes(test) + recording_notes(test, reader) + empty_test_notes(test)
        self.made.append(test.summary(notes))
        return test


def pin_run(
    settings: Settings,
    database: Database,
    kind: Kind,
    run: str,
    suite: str,
    *,
    assertions: Assertions | RouteAssertions | None = None,
    revise: Callable[[_Checks], _Checks] | None = None,
    fresh: bool = False,
    system_file: str | None = None,
    tools: list[Json] | None = None,
    model: str | None = None,
    subagents: bool = False,
) -> PinnedRun:
    """Pin a run's conversations as trajectories, or their last answers as cases. `run` may be a glob of names.

    A test keeps its checks and its prompt file, and a new one starts with what all the suite's tests share. With
    `assertions` or `fresh`, nothing is kept. `revise` then changes the checks of each test.
    """
    check_suite_name(suite)
    defaults = Assertions() if kind == "case" else RouteAssertions()
    files = SuiteFiles(settings.store_dir, kind, suite)
    if files.problems:  # Its scenario would be pinned a second time, without its checks.
        raise InputError("\n".join(files.problems))
    earlier = {test.name: _outline(test) for test in files.read()}
    keeps_checks = assertions is None and not fresh
    if keeps_checks and earlier:
        start, start_file = _shared_checks(list(earlier.values()), defaults)
    else:
        start, start_file = assertions or defaults, None
    maker = _TestMaker(
        settings=settings,
        files=files,
        earlier=earlier,
        keeps_checks=keeps_checks,
        start=start,
        start_file=start_file,
        revise=revise,
        system_file=system_file,
        tools=tools,
        model=model,
    )

    records = find_runs(database, run)
    with database.read() as connection:
        notes: list[str]
        scenarios, notes = find_scenarios(connection, records, subagents=subagents)
        tasks: dict[int, str] = {}
        traits: dict[int, Traits] = {}
        for index, task, scenario_traits in _identify(connection, scenarios, kind, notes):
            tasks[index] = task
            traits[index] = scenario_traits
        if not tasks:
            raise InputError(
                " ".join([f"Run {run} has nothing to pin.", *notes[:3], "`forkmind runs` lists the others."])
            )
        known = pair_scenarios({name: test.traits for name, test in earlier.items()}, traits)
        names = name_scenarios(suite, tasks, traits, known, taken=earlier)
        files.write_all(maker.make(connection, scenarios[index], names[index]) for index in tasks)

    prompts = {scenario_traits.prompt for scenario_traits in traits.values()}
    if system_file and len(prompts) > 1:
        notes.append(f"The run has {len(prompts):,} different system prompts. The prompt file replaces them all.")
    if len(known) < len(tasks) and keeps_checks and (start != defaults or start_file):
        notes.append("The new tests start with the checks, and any prompt file, that the suite's tests all had.")
    pins, common_notes = _without_common_notes(maker.made)
    in_run = set(names.values())
    return PinnedRun(
        suite=suite,
        kind=kind,
        runs=[record.id for record in records],
        new=[pin for pin in pins if pin.name not in earlier],
        updated=[pin for pin in pins if pin.name in earlier],
        gone=[test.pin for name, test in earlier.items() if name not in in_run],
        notes=notes + common_notes,
    )


def _outline(test: Pinned) -> _Outline:
    return _Outline(pin=test.summary(notes=[]), assertions=test.assertions, traits=Traits.of(test.steps))


def _changes(before: _Outline, now: _Outline) -> list[str]:
    """Point out an update that would hide a regression, or that may have put another scenario in the test."""
    notes = []
    if before.pin.route != now.pin.route:
        notes.append("It now calls other tools than its earlier baseline did.")
    if before.traits.turns != now.traits.turns:
        notes.append("It opens as before, but the user's later turns have changed.")
    return notes


def _shared_checks(
    tests: list[_Outline], defaults: Assertions | RouteAssertions
) -> tuple[Assertions | RouteAssertions, str | None]:
    """Return the assertions on which all the tests agree, and their prompt file if they have the same."""
    shared = asdict(tests[0].assertions)
    for test in tests[1:]:
        shared = {name: value for name, value in shared.items() if getattr(test.assertions, name) == value}
    prompt_files = {test.pin.system_file for test in tests}
    return replace(defaults, **shared), prompt_files.pop() if len(prompt_files) == 1 else None


def _read_steps(connection: Connection, reader: StepReader, path: list[Exchange]) -> list[Step]:
    return [reader.step(connection, locate_step(connection, exchange)) for exchange in path]


def _identify(
    connection: Connection, scenarios: list[RecordedScenario], kind: Kind, notes: list[str]
) -> Iterator[tuple[int, str, Traits]]:
    """Yield each scenario's index, task and traits. One that cannot be sent again gets a note instead."""
    for index, scenario in enumerate(scenarios):
        try:
            first, last = _read_steps(connection, StepReader(), [scenario.path[0], scenario.path[-1]])
        except MissingHistoryError:
            notes.append(
                f"The conversation at step {scenario.path[0].number} is left out: "
                "it depends on history that the provider holds, and that was not recorded."
            )
            continue
        yield index, task_of(messages_of(first)), Traits.of([last] if kind == "case" else [first, last])


def _without_common_notes(pins: list[Pin]) -> tuple[list[Pin], list[str]]:
    """Take out the notes that all of several tests have, to give each of those once."""
    counts = Counter(note for pin in pins for note in dict.fromkeys(pin.notes))
    common = [note for note, count in counts.items() if count == len(pins) > 1]
    pins = [replace(pin, notes=[note for note in pin.notes if note not in common]) for pin in pins]
    return pins, [f"Every test: {note}" for note in common]
