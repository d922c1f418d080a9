"""Accepting a trial: its recorded calls become the test's baseline. Nothing is sent, and the assertions stay."""

import dataclasses

from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.read.refs import Located, path_to, resolve
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.regression.baselines import locate_baseline
from forkmind.regression.case_files import CaseFolder
from forkmind.regression.credentials import fill_credentials, hide_credentials
from forkmind.regression.limits import limit_notes
from forkmind.regression.model import Pin, Pinned
from forkmind.regression.pin import likely_mistakes
from forkmind.regression.results import Kind
from forkmind.regression.step_reader import StepReader
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database


def accept_trial(settings: Settings, database: Database, kind: Kind, name: str, ref: str) -> Pin:
    """Make the trial that ended in the attempt `ref` the baseline of its test."""
    folder = CaseFolder(settings.store_dir, kind)
    [test], _ = folder.select([name])
    sent_steps, variables = fill_credentials(settings, database, test.steps)
    [opening] = locate_baseline(database, dataclasses.replace(test, steps=sent_steps[:1]))

    reader = StepReader()
    with database.read() as connection:
        path = _trial_ending_in(connection, resolve(connection, ref))
        if not _is_trial_of(test, opening, path):
            raise InputError(
                f"{ref} is no answer that the {kind} {test.name!r} got as it is pinned now. "
                "Run it again for one, or pin that call under the same name, which keeps the checks."
            )
        steps = [reader.step(connection, located) for located in path]

    steps, notes = hide_credentials(settings, steps, variables)
    accepted = dataclasses.replace(test, steps=steps, created_at=to_iso(now_us()))
    folder.write(accepted)
    if len(steps) < len(test.steps) and steps[-1].answer.calls:
        notes.append(f"The route now ends at step {len(steps)} of its former {len(test.steps)}, in a tool call.")
    if test.system_file:
        notes.append(f"Runs still read their prompt from {test.system_file}.")
    return accepted.summary(notes + likely_mistakes(accepted) + limit_notes(test.assertions.limits, reader.answers))


def _meta_of(located: Located) -> AttemptMeta:
    return decode_record(located.attempt.sending, AttemptMeta)


def _trial_ending_in(connection: Connection, last: Located) -> list[Located]:
    """Return the end of the path to `last` that was sent in its run. A test may start in mid-conversation."""
    run = _meta_of(last).run
    return [located for located in path_to(connection, last) if _meta_of(located).run == run]


def _is_trial_of(test: Pinned, opening: Located, path: list[Located]) -> bool:
    """Whether the test sent this path, starting from its first request. A judge's call starts from none."""
    first = path[0]
    meta = _meta_of(first)
    if meta.test != test.name or (test.kind == "case" and len(path) > 1):
        return False
    return opening.node.id in (first.node.id, meta.fork_of, meta.replay_of)
