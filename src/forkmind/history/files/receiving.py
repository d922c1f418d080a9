"""The rules for taking in someone else's records: what is refused, what is left out, and what is marked.

Nothing that the store already has may change, or come to mean something else. A file is stored in one transaction, so a
record that is refused takes back all those before it.
"""

import dataclasses
from collections import Counter
from collections.abc import Collection
from itertools import chain, count

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.clock import now_us
from forkmind.history.files.blame_file import BlameFile
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.files.packfile import PackRecord
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile
from forkmind.history.models import Model, Transfer
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.read.runs import LAST, RUN_PREFIX, check_run_name
from forkmind.history.records import NewAttempt, RunRecord, decode_record
from forkmind.history.requests import ID_LENGTH
from forkmind.history.write.runs import set_masks
from forkmind.store import graph, other_calls, runs, workspaces
from forkmind.store.database import Connection

MAX_COMMAND_CHARACTERS = 100_000
MAX_MASKS = 100
MAX_MASK_CHARACTERS = 1000
MAX_CALL_DOLLARS = 100_000
_MAX_DURATION_MS = 365 * 24 * 3600 * 1000
_CLOCK_TOLERANCE_US = 24 * 3600 * 1_000_000
_NAME_STEM_CHARACTERS = 90  # Leaves room for a number.
_ELSEWHERE = "Import it in another folder"


class ReceivedRun(Model, frozen=True, kw_only=True):
    """A run of someone else's file, as this store has it. `sent_as` is its name in the file, if that was taken."""

    id: str
    name: str | None
    sent_as: str | None
    steps: int
    has_command: bool
    has_files: bool
    is_own: bool  # It was recorded in this store, and so stays unmarked and unchanged.


class ReceivedRuns(Transfer, frozen=True, kw_only=True):
    """What an import of someone else's file added, and the runs that the file holds."""

    received: list[ReceivedRun]


class Reception:
    """Takes in one file's records, in order. A run comes before what belongs to it."""

    def __init__(self, returning: Collection[str] = ()) -> None:
        """`returning` has the ids of removed attempts that may come back, even into a run of the store's own."""
        self._returning = returning
        self._now_us = now_us()
        self._sent: dict[str, RunRecord] = {}  # By id, as the file has them.
        self._marked: dict[str, RunRecord] = {}  # By id, as they are to be stored. The store's own are not among them.
        self._names_here: dict[str, str] = {}  # By the name in the file, which several runs may share.
        self._new_keys: dict[str, str] = {}  # By id, of the nodes that the store lacks.
        self._keys_by_attempt: dict[str, str] = {}
        self._left_out: Counter[str] = Counter()

    def admit(self, connection: Connection, record: PackRecord) -> PackRecord | None:
        """The record as it may be stored, or None if it is left out. InputError rules out the whole file."""
        if isinstance(record, RunRecord):
            self._check_run(connection, record)
            return self._marked.get(record.id)
        if isinstance(record, NodeFile):
            for attempt in record.attempts:
                self._check_node(connection, attempt)
                self._check_attempt(connection, attempt)
            return self._admit_node(connection, record)
        if isinstance(record, InputFile):
            return record if record.run_id in self._marked else None
        if isinstance(record, WorkspaceFile):
            return record if record.run_id in self._marked else _contents_only(connection, record)
        if isinstance(record, NewOtherCall):
            _check_cost(record.meta.cost)
            is_stored = bool(other_calls.stored_ids(connection, [record.meta.id]))
            return None if is_stored or not self._may_add_to(connection, record.meta.run) else record
        if isinstance(record, BlameFile):
            return replace(record, created_us=min(record.created_us, self._now_us))
        self._left_out["spaces and chats"] += 1
        return None

    def notes(self) -> list[str]:
        if not self._left_out:
            return []
        listed = ", ".join(f"{what}: {number:,}" for what, number in self._left_out.items())
        return [
            f"Some of the file is left out, since it counts as someone else's ({listed}). "
            "Trust a file of your own to import all of it."
        ]

    def runs(self, connection: Connection) -> list[ReceivedRun]:
        """The file's runs, once they are stored. A bisect's probes are not among them."""
        described = []
        for sent in self._sent.values():
            stored = _stored_run(connection, sent.id)
            if stored is None or stored.probe:
                continue
            run = ReceivedRun(
                id=stored.id,
                name=stored.name,
                sent_as=sent.name if sent.name != stored.name else None,
                steps=len(runs.sendings_in_run(connection, stored.id)),
                has_command=bool(stored.command),
                has_files=bool(workspaces.snapshots_of_run(connection, stored.id)),
                is_own=not stored.received,
            )
            described.append(run)
        return described

    def _check_run(self, connection: Connection, run: RunRecord) -> None:
        if run.id in self._sent:
            raise InputError(f"it holds run {run.id} twice. Ask for the file again")
        self._sent[run.id] = run
        self._check_time(run.started_us)
        _check_run_limits(run)
        stored = _stored_run(connection, run.id)
        if stored is None:
            if run.id == LAST or runs.newest_run_named(connection, run.id) or _starts_a_run_id(connection, run.id):
                raise InputError(f"the id of its run, {run.id}, already stands for another run here. {_ELSEWHERE}")
            if run.name is not None and run.name not in self._names_here:
                self._names_here[run.name] = _free_name(connection, run.name)
            self._marked[run.id] = replace(
                run, received=True, given_masks=None, name=self._names_here.get(run.name or "")
            )
        elif stored.received and stored.redacted != run.redacted:
            raise InputError(
                f"run {run.id} is here already, and only one of the two copies is redacted. "
                f"{_ELSEWHERE}, or prune that run first"
            )
        elif (stored.started_us, stored.command) != (run.started_us, run.command):
            raise InputError(f"another run here has the id of its run, {run.id}. {_ELSEWHERE}")
        elif stored.received:  # Since it last came, it may have ended or got other masks. Nothing else can change.
            if run.ignore or run.ignore_fields:
                stored = set_masks(connection, stored, run)
            self._marked[run.id] = replace(stored, ended_us=run.ended_us, exit_code=run.exit_code)

    def _check_node(self, connection: Connection, attempt: NewAttempt) -> None:
        node_id = attempt.node_id
        if self._new_keys.get(node_id) == attempt.key or graph.node_seqs(connection, [attempt.key]):
            return
        is_tag = graph.tagged_node_seq(connection, node_id) is not None
        if is_tag or graph.nodes_starting_with(connection, node_id[:ID_LENGTH], 1):
            raise InputError(
                f"the id of its node {node_id} already stands for another node here, "
                f"as when one copy of a run is redacted. {_ELSEWHERE}"
            )
        self._new_keys[node_id] = attempt.key

    def _check_attempt(self, connection: Connection, attempt: NewAttempt) -> None:
        attempt_id = attempt.meta.id
        self._check_time(attempt.meta.started_us)
        _check_cost(attempt.meta.cost)
        _check_duration(attempt.meta.duration_ms)
        if self._keys_by_attempt.setdefault(attempt_id, attempt.key) != attempt.key:
            raise InputError(f"two of its calls have the id {attempt_id}. Ask for the file again")
        stored = graph.attempt_with_id(connection, attempt_id)
        if stored and graph.node_at(connection, stored.node_seq).key != attempt.key:
            raise InputError(f"another call here has the id of its call {attempt_id}. {_ELSEWHERE}")

    def _check_time(self, moment_us: int) -> None:
        """What is dated in the future would stay `last` and HEAD, whatever is recorded next."""
        if moment_us > self._now_us + _CLOCK_TOLERANCE_US:
            raise InputError("it is dated more than a day in the future. Check the clocks of both machines")

    def _admit_node(self, connection: Connection, node: NodeFile) -> NodeFile | None:
        stored_ids = graph.stored_attempt_ids(connection, [attempt.meta.id for attempt in node.attempts])
        attempts = [attempt for attempt in node.attempts if attempt.meta.id not in stored_ids]
        attempts = [
            attempt
            for attempt in attempts
            if attempt.meta.id in self._returning or self._may_add_to(connection, attempt.meta.run)
        ]
        if not attempts:
            return None
        is_new = self._new_keys.get(attempts[0].node_id) == attempts[0].key
        for attempt in attempts:
            attempt.meta = replace(attempt.meta, received=True, aside=attempt.meta.aside or not is_new)
        tags = [tag for tag in node.tags if is_new and _is_free_tag(connection, tag)]
        if len(tags) < len(node.tags):
            self._left_out["tags that would change a name here"] += len(node.tags) - len(tags)
        return NodeFile(attempts=attempts, tags=tags)

    def _may_add_to(self, connection: Connection, run_id: str | None) -> bool:
        if run_id is None or run_id in self._marked or runs.run_with_id(connection, run_id) is None:
            return True
        self._left_out["calls for a run that was here already"] += 1
        return False


def _stored_run(connection: Connection, run_id: str) -> RunRecord | None:
    record = runs.run_with_id(connection, run_id)
    return decode_record(record, RunRecord) if record else None


def _contents_only(connection: Connection, file: WorkspaceFile) -> WorkspaceFile | None:
    """A run of the store's own gains no snapshot. It may get back lost contents, since their digests vouch for them."""
    stored = len(workspaces.snapshots_of_run(connection, file.run_id))
    return dataclasses.replace(file, snapshots=file.snapshots[:stored]) if stored else None


def _starts_a_run_id(connection: Connection, text: str) -> bool:
    return bool(runs.runs_starting_with(connection, text, limit=1))


def _free_name(connection: Connection, name: str) -> str:
    """The name, or else the first of NAME-2, NAME-3 and so on that stands for no run here."""
    stem = name.removeprefix(RUN_PREFIX)
    numbered = (f"{stem[:_NAME_STEM_CHARACTERS]}-{number}" for number in count(2))
    for candidate in chain([stem] if stem not in ("", LAST) else [], numbered):
        if not runs.newest_run_named(connection, candidate) and not _starts_a_run_id(connection, candidate):
            break
    return candidate


def _check_cost(dollars: float | None) -> None:
    """Costs are added up. A negative one would hide what was spent, and a huge one would make every total fail."""
    if dollars is not None and not 0 <= dollars <= MAX_CALL_DOLLARS:
        raise InputError(f"the cost of one of its calls is not between $0 and ${MAX_CALL_DOLLARS:,}. Ask for it again")


def _check_duration(duration_ms: float | None) -> None:
    """An end that no clock can hold would stop the export of spans at this call."""
    if duration_ms is not None and duration_ms > _MAX_DURATION_MS:
        raise InputError("one of its calls is said to have lasted over a year. Ask for it again")


def _check_run_limits(run: RunRecord) -> None:
    if run.name is not None:
        try:
            check_run_name(run.name)
        except InputError as error:
            raise InputError(f"run {run.id} has an impossible name. Ask for the file again") from error
    words = [*run.command, run.cwd]
    if sum(len(word) + 1 for word in words) > MAX_COMMAND_CHARACTERS or any("\0" in word for word in words):
        raise InputError(
            f"the command of run {run.id} has a zero byte, or over {MAX_COMMAND_CHARACTERS:,} characters. "
            "Ask for a run with a shorter one"
        )
    masks = [*run.ignore, *run.ignore_fields]
    if len(masks) > MAX_MASKS or any(len(mask) > MAX_MASK_CHARACTERS for mask in masks):
        raise InputError(
            f"run {run.id} is over the limit of {MAX_MASKS} masks of {MAX_MASK_CHARACTERS:,} characters each. "
            "Ask for it with fewer"
        )


def _is_free_tag(connection: Connection, tag: str) -> bool:
    """A tag comes before a run's step and the start of an id, so it must not read as one of those here."""
    run_name, colon, step = tag.rpartition(":")
    if (colon and run_name and step.isdigit()) or graph.tagged_node_seq(connection, tag) is not None:
        return False
    is_run = runs.newest_run_named(connection, tag) or runs.run_with_id(connection, tag) or tag == LAST
    return not is_run and not graph.nodes_starting_with(connection, tag.lower(), 1)
