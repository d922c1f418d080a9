"""Prints capsules, their contents and their replicas."""

from typing import TYPE_CHECKING

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import inline, plain, printable
from forkmind.cli.render.wording import count

if TYPE_CHECKING:
    from forkmind.capsules.models import Capsule, CapsulePage, Replica, Saved, Synced
    from forkmind.wire.jsontext import Json

_SHOWN_PROBLEMS = 5


def print_saved(verb: str, saved: "Saved", as_json: bool) -> None:
    """Print the size and the handle of a capsule that was just saved or imported."""
    terminal.notes(saved.notes)
    if as_json:
        terminal.print_json(saved)
        return
    size = f"about {count(saved.tokens_estimated, 'token')} in {count(saved.segments, 'segment')}"
    places = "on disk"
    if saved.replication.replicated:
        places += f", and on {count(len(saved.replication.replicated), 'replica')}"
    print(f"{verb} {size}, verified {places}.")
    print(printable(saved.handle))


def print_capsule_page(page: "CapsulePage") -> None:
    from forkmind.capsules.models import tokens_in

    rows = []
    for capsule in page.capsules:
        digest = capsule.digest or "(private)"
        if capsule.state != "ok":
            digest = f"({capsule.state})"
        saved_on = capsule.created_at[:10]
        rows.append((capsule.id, saved_on, f"~{tokens_in(capsule.bytes):,}", capsule.title, digest))
    terminal.print_table(("id", "saved", "tokens", "title", "digest"), rows, numeric=("tokens",))
    problems = [capsule.problem for capsule in page.capsules if capsule.problem]
    terminal.notes(problems[:_SHOWN_PROBLEMS])
    terminal.note_next_page(page.next_cursor)


def print_digest(capsule: "Capsule") -> None:
    """Print a capsule's title and digest, and a table of its segments."""
    digest = capsule.digest or "(private: it has no digest)"
    print(printable(f"{capsule.id}  {capsule.title}\n{digest}\n"))
    table = terminal.table("segment", "role", "bytes", numeric=("bytes",))
    for segment in capsule.dag.segments[:-1]:  # The last is the root, which holds no item.
        table.add_row(segment.id, inline(segment.role), f"{segment.bytes:,}")
    terminal.console().print(table)


def print_items(items: "list[Json]") -> None:
    """Print restored messages, each under its role and its segment's id."""
    from forkmind.wire.transcripts import dialect_of, readable, role_of

    dialect = dialect_of(items)
    console = terminal.console()
    for item in items:
        place = f"{item['segmentId']}"
        if "part" in item and "parts" in item:
            place += f", part {item['part']} of {item['parts']}"
        console.print(inline(role_of(item), "bold") + plain(f" [{place}]", "not bold dim"))
        print(printable(readable(dialect, item)), end="\n\n")


def print_replicas(replicas: "list[Replica]") -> None:
    for replica in replicas:
        state = f"{count(replica.capsules, 'capsule')}, {replica.missing} missing" if replica.reachable else "offline"
        print(printable(f"{replica.target}: {state}"))


def print_synced(synced: "Synced", as_json: bool) -> None:
    """Print what a sync of the replicas did."""
    terminal.notes([*synced.problems, *synced.notes])
    sizes = f"{count(synced.capsules, 'capsule')} on {count(synced.targets, 'replica')}"
    changes = f"{synced.copied} copied or repaired, {synced.shredded} shredded, {synced.failed} failed"
    terminal.print_result(synced, as_json, f"{sizes}: {changes}.")
