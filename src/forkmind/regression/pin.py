"""Pinning: making a case or a trajectory from recorded calls."""

import re
from typing import TypeVar, cast

import msgspec

from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.models import Model
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, attempt_ref, path_between, resolve
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.providers.registry import Registry
from forkmind.regression import textchecks
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import CaseFolder, id_for
from forkmind.regression.checking import check_answer, check_route
from forkmind.regression.code_checks import code_notes
from forkmind.regression.credentials import hide_credentials
from forkmind.regression.empty_tests import offered_tools
from forkmind.regression.limits import limit_notes
from forkmind.regression.model import BaselineAnswer, Pin, Pinned, Step
from forkmind.regression.recorded_results import stub_notes
from forkmind.regression.results import Kind
from forkmind.regression.step_reader import StepReader
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.gaps import gap_notes
from forkmind.timetravel.edit.prompt_file import read_prompt
from forkmind.wire.jsontext import Json

_AssertionsType = TypeVar("_AssertionsType", Assertions, RouteAssertions)

_PREVIEW_CHARACTERS = 60
_STARTS_AT_HEAD = re.compile(r"HEAD(?![^~@])")  # `HEAD`, `HEAD~2` or `HEAD@1`, but no tag such as `HEADLINE`.


class PathStep(Model, frozen=True):
    """A step that a trajectory would pin. `reply` is the start of its text."""

    ref: str
    tools: list[str]
    reply: str
    complete: bool


def pin_case(
    settings: Settings,
    database: Database,
    ref: str,
    name: str,
    assertions: Assertions | None,
    system_file: str | None = None,
    *,
    system: str | None = None,
    tools: list[Json] | None = None,
    model: str | None = None,
) -> Pin:
    """Save one node's request and answer as a case. Without `assertions`, a name in use keeps its own.

    `system` and `tools` are written into the pinned request, and so is `model` if an imported call names none.
    """
    if assertions is None:
        assertions, earlier_file = starting_point(settings, name, Assertions())
        system_file = system_file or earlier_file
    assertions = validated(assertions, "case", settings)
    reader = StepReader(system=system, tools=tools, model=model)
    with database.read() as connection:
        step = reader.step(connection, _resolve(connection, ref))
    return _save(settings, "case", name, [step], assertions, system_file, reader)


def pin_trajectory(
    settings: Settings,
    database: Database,
    leaf: str,
    name: str,
    assertions: RouteAssertions | None,
    start: str | None = None,
    system_file: str | None = None,
    *,
    tools: list[Json] | None = None,
    model: str | None = None,
) -> Pin:
    """Save the path to `leaf` as a trajectory. It begins at `start`, or else at the root.

    Without `assertions`, a name in use keeps its own.
    """
    if assertions is None:
        assertions, earlier_file = starting_point(settings, name, RouteAssertions())
        system_file = system_file or earlier_file
    assertions = validated(assertions, "trajectory", settings)
    reader = StepReader(tools=tools, model=model)
    with database.read() as connection:
        steps = [reader.step(connection, located) for located in _path(connection, leaf, start)]
    return _save(settings, "trajectory", name, steps, assertions, system_file, reader)


def recording_notes(test: Pinned, reader: StepReader) -> list[str]:
    """Say what only the test's recorded calls show: the limits that they are over, and what an import lacks."""
    given = Edit(system=test.system_file)  # A prompt file gives every run a system prompt.
    gaps = [note for mark in dict.fromkeys(reader.marks) for note in gap_notes(mark, given)]
    return limit_notes(test.assertions.limits, reader.answers) + gaps


def starting_point(settings: Settings, name: str, defaults: _AssertionsType) -> tuple[_AssertionsType, str | None]:
    """Return the assertions and the prompt file of the test with this name, or else `defaults` and no file."""
    kind: Kind = "case" if isinstance(defaults, Assertions) else "trajectory"
    tests, _ = CaseFolder(settings.store_dir, kind).read()
    for test in tests:
        if test.name == name and isinstance(test.assertions, type(defaults)):
            return test.assertions, test.system_file
    return defaults, None


def preview_path(database: Database, leaf: str) -> list[PathStep]:
    """Return the steps that `pin_trajectory` takes for a leaf, from the root on."""
    steps = []
    with database.read() as connection:
        for located in _path(connection, leaf, None):
            _, outcome = read_attempt(located.node, located.attempt)
            turn = turn_of(outcome)
            step = PathStep(
                ref=attempt_ref(connection, located.node.id, located.attempt.id),
                tools=[call.name for call in turn.tool_calls],
                reply=BaselineAnswer.of(turn).text[:_PREVIEW_CHARACTERS],
                complete=turn.state == "complete",
            )
            steps.append(step)
    return steps


def _path(connection: Connection, leaf: str, start: str | None) -> list[Located]:
    first = _resolve(connection, start) if start else None
    return path_between(connection, first, _resolve(connection, leaf))


def validated(assertions: _AssertionsType, kind: Kind, settings: Settings) -> _AssertionsType:
    """Check the types and ranges of assertions, which nothing did if they were made in Python."""
    expected_type = cast("type[_AssertionsType]", Assertions if kind == "case" else RouteAssertions)
    try:
        assertions = msgspec.convert(msgspec.to_builtins(assertions), expected_type)
    except (TypeError, ValueError) as error:
        raise InputError(f"An assertion is not usable: {error}. See docs/testing.md for their values.") from error
    if assertions.judge and assertions.judge.provider:
        Registry(settings).named(assertions.judge.provider)  # Raises for an unknown one.
    if isinstance(assertions, Assertions):
        textchecks.validate(assertions)
    return assertions


def _resolve(connection: Connection, ref: str) -> Located:
    """Resolve a ref, but refuse HEAD after a test run. It is then whichever call came last, and may be a judge's."""
    located = resolve(connection, ref)
    test = decode_record(located.attempt.sending, AttemptMeta).test
    if test and _STARTS_AT_HEAD.match(ref):
        raise InputError(
            f"{ref} is now a call that the test {test!r} made. Name the node by its id, which `forkmind log` shows."
        )
    return located


def check_name(kind: Kind, name: str) -> None:
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise InputError(f"{name!r} cannot name a {kind}. Use 1 to 100 printable characters.")


def checked_prompt_file(folder: CaseFolder, system_file: str | None) -> str | None:
    """Return the name of a prompt file as a test holds it, which is relative to the project."""
    if system_file is None:
        return None
    prompt_path = folder.prompt_path(system_file)
    read_prompt(prompt_path)  # Raises if it cannot be read, or is empty.
    return prompt_path.relative_to(folder.project.resolve()).as_posix()


def _save(
    settings: Settings,
    kind: Kind,
    name: str,
    steps: list[Step],
    assertions: Assertions | RouteAssertions,
    system_file: str | None,
    reader: StepReader,
) -> Pin:
    folder = CaseFolder(settings.store_dir, kind)
    check_name(kind, name)
    system_file = checked_prompt_file(folder, system_file)
    path, replaced = folder.file_for(name)
    steps, credential_notes = hide_credentials(settings, steps)
    test = Pinned(
        name=name,
        id=replaced.id if replaced else id_for(name),
        path=path,
        steps=steps,
        assertions=assertions,
        created_at=to_iso(now_us()),
        description=replaced.description if replaced else None,
        system_file=system_file,
    )
    folder.write(test)
    notes = [f"It replaces the earlier {folder.kind} of that name."] if replaced else []
    return test.summary(notes + credential_notes + likely_mistakes(test) + recording_notes(test, reader))


def likely_mistakes(test: Pinned) -> list[str]:
    """Point out assertions that are allowed, but probably not what was meant."""
    if isinstance(test.assertions, Assertions):
        checks = check_answer(test, test.assertions, test.steps[0].answer)
    else:
        checks = check_route(test, test.assertions, [call for step in test.steps for call in step.answer.calls])
    notes = [f"The baseline itself fails `{check.name}`: {check.detail}." for check in checks if check.status == "fail"]
    offered = offered_tools(test.steps) if test.banned else set()
    for name in test.banned:
        if name not in offered:
            notes.append(f"No request offers a function named {name}. Check its spelling.")
    judge = test.assertions.judge
    if judge and not judge.model and judge.provider not in (None, test.steps[-1].target.provider):
        notes.append(f"The judge will ask {judge.provider} for the model {test.model}, since none is named.")
    notes += code_notes(test.path.parents[2], test.assertions.code)
    return notes + stub_notes(test.steps)
