"""What `rm`, `prune` and a purge remove. No node that stays loses its parent."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from itertools import accumulate, chain
from typing import NamedTuple

from forkmind.errors import InputError
from forkmind.history.clock import parse_moment
from forkmind.history.files import exporting
from forkmind.history.maintenance.erasing import erase
from forkmind.history.models import Removal
from forkmind.history.read.refs import locate, resolve
from forkmind.history.read.runs import find_run
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, removal
from forkmind.store.database import Connection, Database, get_fact, set_fact
from forkmind.store.removal import Outline

_UNSCRUBBED = "unscrubbed"  # Set until the files have been rewritten, so that the next removal finishes a killed one.
_UNITS = {
    "": 1,
    "k": 10**3,
    "m": 10**6,
    "g": 10**9,
    "t": 10**12,
    "ki": 1 << 10,
    "mi": 1 << 20,
    "gi": 1 << 30,
    "ti": 1 << 40,
}
_SPARED = "Attempts that stay, because a tag, a chat or a later call needs them"
_COPIES = ("regressions/*.json", "trajectories/*.json", "results/*/*.jsonl")
_STEP = 0.7  # Of the estimated excess. Sizes are estimates, so the limit is approached and not overshot.


class _Plan(NamedTuple):
    doomed: list[Outline]
    kept: int = 0  # Attempts that were chosen, and that something needs.
    empty_runs: Callable[[str, int], bool] = lambda run, started_us: False  # Given one without attempts: remove it?


_Chooser = Callable[[Connection, list[Outline]], _Plan]


def _continued(connection: Connection, child: Outline) -> str | None:
    """The id of the parent's attempt whose reply it went on from."""
    row = graph.attempt_with_id(connection, child.id)
    return decode_record(row.sending, AttemptMeta).parent_attempt if row else None


def _spared(connection: Connection, everything: list[Outline], chosen: Callable[[Outline], bool]) -> _Plan:
    """Without what a tag or a chat needs. An ancestor that would be emptied keeps the attempts that were continued."""
    tagged, chatted = removal.tagged(connection), removal.chat_attempts(connection)
    doomed = {one.seq for one in everything if chosen(one) and one.node_seq not in tagged and one.id not in chatted}
    waiting = [one for one in everything if one.seq not in doomed]
    staying = {one.node_id for one in waiting}
    emptied: dict[str | None, dict[str | None, Outline]] = {}
    for one in (one for one in everything if one.node_id not in staying):
        emptied.setdefault(one.node_id, {})[one.id] = one
    while waiting:
        if choices := emptied.get((child := waiting.pop()).parent_id):
            needed = next(iter(choices.values()))
            if len(choices) > 1:
                node = graph.node_at(connection, needed.node_seq)
                needed = choices.get(locate(connection, node, _continued(connection, child)).attempt.id, needed)
            if needed.seq in doomed:
                doomed.remove(needed.seq)
                waiting.append(needed)
    return _Plan([one for one in everything if one.seq in doomed], sum(map(chosen, everything)) - len(doomed))


def check_unambiguous(database: Database) -> None:
    if database.passed_over:
        raise InputError(f"There are two histories here, so nothing is removed. {database.passed_over}")


def _carry_out(database: Database, choose: _Chooser, dry_run: bool) -> Removal:
    check_unambiguous(database)
    with database.read() if dry_run or not database.exists else database.write() as connection:
        plan = choose(connection, everything := list(removal.outlines(connection)))
        seqs = {one.seq for one in plan.doomed}
        staying = [one for one in everything if one.seq not in seqs]
        emptied = {one.node_seq for one in plan.doomed} - {one.node_seq for one in staying}
        runs = {one.run_id for one in plan.doomed if one.run_id} - {one.run_id for one in staying}
        runs |= {run for run, started_us in removal.empty_runs(connection).items() if plan.empty_runs(run, started_us)}
        notes = [f"{_SPARED}: {plan.kept:,}."] * bool(plan.kept)
        if tags := sorted(chain.from_iterable(graph.tags_of(connection, emptied).values())):
            notes.append(f"That includes what is tagged {', '.join(tags)}.")
        changed, scrub = [], not dry_run and bool(seqs or runs or get_fact(connection, _UNSCRUBBED))
        if scrub:
            changed = erase(connection, database.folder, plan.doomed, emptied) if seqs else []
            if left := sorted({one.run_id for one in plan.doomed if one.run_id} & removal.run_ids(connection) - runs):
                notes.append(f"Runs with other calls stay, and so do their command lines: {', '.join(left)}.")
            removal.remove_runs(connection, runs)
            for run in runs:
                (database.folder / "runs" / f"{run}.json").unlink(missing_ok=True)
            set_fact(connection, _UNSCRUBBED, "1")
    if scrub:
        exporting.mirror(database, changed)
        notes += _scrub(database)
    gone = {one.node_id for one in plan.doomed if one.node_seq in emptied}
    return Removal(dry_run, len(emptied), len(seqs), len(runs), plan.kept, [*notes, *_other_copies(database, gone)])


def _scrub(database: Database) -> list[str]:
    if (remains := database.engine.scrub()) is None or database.is_remote:
        with database.write() as connection:
            set_fact(connection, _UNSCRUBBED, "")
    return [remains] if remains else []


def _other_copies(database: Database, node_ids: set[str]) -> Iterable[str]:
    for path in (path for pattern in _COPIES for path in database.folder.glob(pattern) if node_ids):
        with suppress(OSError):
            if node_ids & set(re.findall(r'"([\w-]{8,64})"', path.read_text(errors="replace"))):
                yield f"{path} was made from this history, and has its own copy of the text."


def remove_ref(database: Database, ref: str, *, recursive: bool, dry_run: bool) -> Removal:
    """A node with its tags, or with `@N` one attempt."""

    def choose(connection: Connection, everything: list[Outline]) -> _Plan:
        found = resolve(connection, ref)
        children: dict[str | None, list[Outline]] = {}
        for one in everything:
            children.setdefault(one.parent_id, []).append(one)
        waiting = children.pop(found.node.id, [])
        if "@" in ref and found.attempts[1:]:
            named = {found.attempt.seq}
            shared = {one.node_seq for one in waiting if _continued(connection, one) != found.attempt.id}
            waiting = [one for one in waiting if one.node_seq not in shared]
        else:
            named = {row.seq for row in found.attempts}
        later = set()
        while waiting:
            later.add((one := waiting.pop()).node_seq)
            waiting += children.pop(one.node_id, [])
        later.discard(found.node.seq)  # Imports can loop.
        if later and not recursive:
            raise InputError(
                f"Later nodes ({len(later):,}) continue {found.node.id}, and repeat its text. "
                f"Add --recursive to remove them too."
            )
        return _Plan([one for one in everything if one.seq in named or one.node_seq in later])

    return _carry_out(database, choose, dry_run)


def purge(database: Database, node_ids: Collection[str]) -> Removal:
    wanted = set(node_ids)
    return _carry_out(
        database, lambda connection, known: _spared(connection, known, lambda one: one.node_id in wanted), False
    )


def _older(cutoff_us: int) -> _Chooser:
    def choose(connection: Connection, everything: list[Outline]) -> _Plan:
        plan = _spared(connection, everything, lambda one: one.started_us < cutoff_us)
        return plan._replace(empty_runs=lambda run, started_us: started_us < cutoff_us)

    return choose


def _of_run(ref: str) -> _Chooser:
    def choose(connection: Connection, everything: list[Outline]) -> _Plan:
        wanted = find_run(connection, ref).id
        plan = _spared(connection, everything, lambda one: one.run_id == wanted)
        return plan._replace(empty_runs=lambda run, started_us: run == wanted)

    return choose


def _oldest_share(share: float) -> _Chooser:
    """That share of the bytes. Whole branches go, by when they last went on, since a call needs its ancestors."""

    def choose(connection: Connection, everything: list[Outline]) -> _Plan:
        removable = _spared(connection, everything, lambda one: True).doomed
        last_used: dict[str | None, int] = {}
        for one in sorted(everything, key=lambda one: -one.node_seq):
            last_used[one.node_id] = max(last_used.get(one.node_id, 0), one.started_us)
            last_used[one.parent_id] = max(last_used.get(one.parent_id, 0), last_used[one.node_id])
        sizes = removal.sizes(connection)
        oldest = sorted({(last_used[one.node_id], one.node_seq) for one in removable})
        enough = bisect_left(list(accumulate(sizes[seq] for _, seq in oldest)), share * sizes.total())
        cutoff = oldest[min(enough, len(oldest) - 1)][0] if oldest else -1
        return _spared(connection, everything, lambda one: last_used[one.node_id] <= cutoff)

    return choose


def parse_size(given: str | int) -> int:
    if not (parts := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmgt]i?|)b?", str(given).strip().lower())):
        raise InputError(f"{given!r} is not a size. Write it as in 500MB, 2GB or 1GiB.")
    if isinstance(given, str) and given.strip()[-1].isdigit() and float(parts[1]):
        raise InputError(
            f"{given!r} has no unit. Write it as in {parts[1]}MB or {parts[1]}GB, or {parts[1]}B for bytes."
        )
    return int(float(parts[1]) * _UNITS[parts[2]])


def _down_to(database: Database, limit: int, dry_run: bool) -> Removal:
    if not dry_run and database.exists and database.engine.data_bytes() > limit:
        database.engine.scrub()  # That alone may be enough.
    total = Removal(dry_run, 0, 0, 0, 0, [])
    while (size := database.engine.data_bytes()) > limit:
        step = _carry_out(database, _oldest_share((1 - limit / size) * (1 if dry_run else _STEP)), dry_run)
        notes = [note for note in (*total.notes, *step.notes) if not note.startswith(_SPARED)]
        notes += ["This is an estimate."] * dry_run
        notes += [f"It still takes {size:,} bytes. What is left is tagged, in a chat, or the empty tables."] * (
            not step.attempts
        )
        sums = (total.nodes + step.nodes, total.attempts + step.attempts, total.runs + step.runs)
        total = Removal(dry_run, *sums, step.kept, list(dict.fromkeys(notes)))
        if dry_run or not step.attempts:
            break
    return total


def prune(
    database: Database, older_than: str | datetime | None, run: str | None, max_size: str | int | None, dry_run: bool
) -> Removal:
    if sum(given is not None for given in (older_than, run, max_size)) != 1:
        raise InputError("Say what to prune, with exactly one of --older-than, --run and --max-size.")
    if isinstance(older_than, str) and re.fullmatch(r"[0-9.]+ ?m", older_than.strip()):
        raise InputError(f"{older_than!r} could be minutes or months. Give days, hours or seconds, as in 180d or 360s.")
    if max_size is not None:
        return _down_to(database, parse_size(max_size), dry_run)
    return _carry_out(database, _of_run(run or "") if older_than is None else _older(parse_moment(older_than)), dry_run)
