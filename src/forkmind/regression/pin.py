"""Cutting a case or a trajectory from the history."""

import re
from typing import TypeVar

import msgspec

from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.history.clock import now_us, to_iso
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, path_between, resolve
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.providers.registry import Registry
from forkmind.regression import textchecks
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import CaseFolder, id_for
from forkmind.regression.checking import check_answer, check_route
from forkmind.regression.model import BaselineAnswer, Pin, Pinned, Step, Target
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database
from forkmind.timetravel.edit.prepare import Source

_Wanted = TypeVar("_Wanted", Assertions, RouteAssertions)


def _step(connection: Connection, expander: RequestReader, found: Located) -> Step:
    turn = turn_of(read_attempt(found.node, found.attempt)[1])
    if turn.state != "complete":
        raise InputError(f"Node {found.node.id} has no complete answer to pin ({turn.error}). Choose another node.")
    source = Source.load(connection, expander, found)
    # A fork to another provider is pinned there. A served answer is pinned where it first came from.
    meta = source.route if source.meta.served_from else source.meta
    return Step(
        Target.of(meta, source.dialect), source.request, BaselineAnswer.of(turn), found.node.id, found.attempt.id
    )


def _resolve(connection: Connection, ref: str) -> Located:
    """After a test run, HEAD is whichever of its calls came last, and may be a judge's."""
    found = resolve(connection, ref)
    test = decode_record(found.attempt.sending, AttemptMeta).test
    if test and re.match(r"HEAD(?![^~@])", ref):
        raise InputError(
            f"{ref} is now a call that the test {test!r} made. Name the node by its id, which `forkmind log` shows."
        )
    return found


def _checked(wanted: _Wanted, kind: type[_Wanted], settings: Settings) -> _Wanted:
    """Python callers' types and ranges are not checked when assertions are made."""
    try:
        wanted = msgspec.convert(msgspec.to_builtins(wanted), kind)
    except (TypeError, ValueError) as error:
        raise InputError(f"An assertion is not usable: {error}. See docs/testing.md for their values.") from error
    if wanted.judge and wanted.judge.provider:
        Registry(settings).named(wanted.judge.provider)
    return wanted


def _pin(
    shelf: CaseFolder, name: str, steps: list[Step], wanted: Assertions | RouteAssertions, system_file: str | None
) -> Pin:
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise InputError(f"{name!r} cannot name a {shelf.kind}. Use 1 to 100 printable characters.")
    if system_file is not None:
        read_text(prompt := shelf.prompt_path(system_file))
        system_file = prompt.relative_to(shelf.project.resolve()).as_posix()
    path, old = shelf.place_for(name)
    test_id, description = (old.id, old.description) if old else (id_for(name), None)
    test = Pinned(name, test_id, path, steps, wanted, to_iso(now_us()), description, system_file)
    shelf.write(test)
    if isinstance(wanted, Assertions):
        own = check_answer(test, wanted, steps[0].answer)
    else:
        own = check_route(test, wanted, [call for step in steps for call in step.answer.calls])
    notes = [f"The baseline itself fails `{one.name}`: {one.detail}." for one in own if one.status == "fail"]
    offered = {tool.name for step in steps for tool in step.dialect.reader.tools(step.request)}
    notes += [
        f"No request offers a function named {one}. Check its spelling." for one in test.banned if one not in offered
    ]
    if wanted.judge and wanted.judge.provider not in (None, steps[-1].target.provider) and not wanted.judge.model:
        notes.append(f"The judge will ask {wanted.judge.provider} for the model {test.model}, since none is named.")
    return test.summary([*([f"It replaces the earlier {shelf.kind} of that name."] if old else []), *notes])


def pin_case(
    settings: Settings, database: Database, ref: str, name: str, wanted: Assertions, system_file: str | None = None
) -> Pin:
    textchecks.validate(wanted := _checked(wanted, Assertions, settings))
    with database.read() as connection:
        step = _step(connection, RequestReader(), _resolve(connection, ref))
    return _pin(CaseFolder(settings.store_dir, "case"), name, [step], wanted, system_file)


def pin_trajectory(
    settings: Settings,
    database: Database,
    leaf: str,
    name: str,
    wanted: RouteAssertions,
    start: str | None = None,
    system_file: str | None = None,
) -> Pin:
    wanted, expander = _checked(wanted, RouteAssertions, settings), RequestReader()
    with database.read() as connection:
        path = path_between(connection, _resolve(connection, start) if start else None, _resolve(connection, leaf))
        steps = [_step(connection, expander, found) for found in path]
    return _pin(CaseFolder(settings.store_dir, "trajectory"), name, steps, wanted, system_file)
