"""`forkmind context`: capsules."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, prompt

from forkmind.cli.commands.replicas import current_vault, print_replicas
from forkmind.cli.inputs import read_input
from forkmind.cli.options import AsJson, Cursor, Limit, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import count, inline, plain, printable
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.capsules.models import Capsule, Saved
    from forkmind.wire.jsontext import Json

CapsuleId = Annotated[str, Argument(metavar="ID", help="The 12 hex digits in its handle.")]
Passphrase = Annotated[str | None, Option("--passphrase", "-p", help="Asked for when left out.")]


def _print_saved(verb: str, saved: "Saved", as_json: bool) -> None:
    terminal.notes(saved.notes)
    if as_json:
        terminal.print_json(saved)
        return
    copies = f", and on {count(len(saved.replication.replicated), 'replica')}" * bool(saved.replication.replicated)
    size = f"about {count(saved.tokens_estimated, 'token')} in {count(saved.segments, 'segment')}"
    print(f"{verb} {size}, verified on disk{copies}.")
    print(printable(saved.handle))


def save(
    title: Annotated[str | None, Option("--title", "-t", help="Encrypted, unless there is a digest.")] = None,
    file: Annotated[str | None, Option("--file", "-f", help="JSON or JSONL. Default: stdin.")] = None,
    digest: Annotated[str | None, Option("--digest", "-d", help="A summary of up to 5 lines, not encrypted.")] = None,
    from_node: Annotated[
        str | None, Option("--from-node", "-n", metavar="REF", help="Archive this node's conversation.")
    ] = None,
    purge: Annotated[bool, Option("--purge", help="Then remove those nodes from the history.")] = False,
    as_json: AsJson = False,
) -> None:
    """Encrypt messages into a capsule, read it back, and print the handle to keep in their place."""
    from forkmind.capsules import saving
    from forkmind.capsules.content import MAX_BYTES, parse_content

    if purge and from_node is None:
        raise InputError("--purge removes the nodes that were saved. Name them with --from-node.")
    if from_node is None:
        saved = saving.save(current_vault(), parse_content(*read_input(file, MAX_BYTES), title, digest))
    elif file:
        raise InputError("--file and --from-node both say what to save. Give one of them.")
    else:
        with opened() as database:
            saved = saving.save_node(current_vault(), database, from_node, title, digest, purge=purge)
    _print_saved("Saved", saved, as_json)


def list_(
    query: Annotated[str, Option("--query", "-q", help="Only those with this in their id, title or digest.")] = "",
    limit: Limit = 1000,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List capsules, newest first."""
    from forkmind.capsules.models import tokens_in
    from forkmind.capsules.reading import list_capsules

    page = list_capsules(current_vault(), query, limit, cursor)
    if as_json:
        terminal.print_json(page)
    elif page.capsules:
        table = terminal.table("id", "saved", "tokens", "title", "digest", numeric=("tokens",))
        for one in page.capsules:
            about = (one.digest or "(private)") if one.state == "ok" else f"({one.state})"
            cells = (one.id, one.created_at[:10], f"~{tokens_in(one.bytes):,}", one.title or "", about)
            table.add_row(*map(inline, cells))
        terminal.console().print(table)
        terminal.notes([one.problem for one in page.capsules if one.problem][:5])
        terminal.notes([f"There are more. Add --cursor {page.next_cursor}"] if page.next_cursor else [])
    else:
        terminal.note(
            "No capsule matches."
            if query
            else "There are no capsules. Begin with `forkmind context save --from-node HEAD`."
        )


def stats(as_json: AsJson = False) -> None:
    """Count capsules and tokens, and show the replicas."""
    from forkmind.capsules import reading

    found = reading.stats(current_vault())
    if as_json:
        terminal.print_json(found)
        return
    sizes = (
        count(found.total, "capsule"),
        count(found.bytes, "byte"),
        f"about {count(found.tokens_estimated, 'token')}",
    )
    print(terminal.joined(*sizes, f"{found.with_digest} with a digest", f"{found.forgotten} forgotten"))
    print_replicas(found.replicas)


def _print_map(capsule: "Capsule") -> None:
    print(printable(f"{capsule.id}  {capsule.title}\n{capsule.digest or '(private: it has no digest)'}\n"))
    table = terminal.table("segment", "role", "bytes", numeric=("bytes",))
    for segment in capsule.dag.segments[:-1]:
        table.add_row(segment.id, inline(segment.role), f"{segment.bytes:,}")
    terminal.console().print(table)


def _print_items(items: "list[Json]") -> None:
    from forkmind.wire.transcripts import dialect_of, readable, role_of

    dialect, out = dialect_of(items), terminal.console()
    for item in items:
        part = f", part {item['part']} of {item['parts']}" if {"part", "parts"} <= item.keys() else ""
        out.print(inline(role_of(item), "bold") + plain(f" [{item['segmentId']}{part}]", "not bold dim"))
        print(printable(readable(dialect, item)), end="\n\n")


def show(
    capsule_id: CapsuleId,
    digest_only: Annotated[bool, Option("--digest-only", help="Only its digest and its segments' ids.")] = False,
    segment: Annotated[str | None, Option(metavar="SEG", help="Only this segment.")] = None,
    messages: Annotated[bool, Option("--messages", help="JSON that is ready to send.")] = False,
    dialect: Annotated[str | None, Option(help="For --messages: `chat`, `responses` or `messages`.")] = None,
    grep: Annotated[str | None, Option(metavar="TEXT", help="Only the items that hold this text.")] = None,
    as_json: AsJson = False,
) -> None:
    """Verify a capsule, healing it from a replica if need be, and print it."""
    from forkmind.capsules import reading

    if digest_only + (segment is not None) + (messages or dialect is not None) + (grep is not None) > 1:
        raise InputError("--digest-only, --segment, --messages and --grep each choose what to show. Give one of them.")
    vault = current_vault()
    if digest_only:
        (terminal.print_json if as_json else _print_map)(reading.describe(vault, capsule_id))
    elif segment is not None:
        found = reading.segments(vault, capsule_id, [segment])
        terminal.print_json(found[0]) if as_json else _print_items(found)
    elif messages or dialect is not None:
        ready = reading.messages(vault, capsule_id, dialect)
        terminal.notes(ready.notes)
        terminal.print_json(ready)
    else:
        restored = reading.restore(vault, capsule_id, grep)
        if as_json:
            terminal.print_json(restored)
        elif restored.items:
            print(printable(f"{restored.id}  {restored.title}\n"))
            _print_items(restored.items)
        else:
            terminal.note("No item holds that text.")


def verify(capsule_id: CapsuleId, as_json: AsJson = False) -> None:
    """Check that parents resolve, that there is no cycle and that every hash holds. Exits 1 on damage."""
    from forkmind.capsules import reading

    found = reading.verify(current_vault(), capsule_id)
    if as_json:
        terminal.print_json(found)
    else:
        sound = ["The capsule is whole: its parents resolve, it has no cycle and its hashes hold."]
        print(
            printable(
                "\n".join([*(found.problems or sound), *(f"{one.target}: {one.state}" for one in found.replicas)])
            )
        )
    raise Exit(0 if found.ok else 1)


def forget(
    capsule_id: CapsuleId,
    confirm: Annotated[str | None, Option(metavar="ID", help="The id again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Destroy a capsule's key, then its ciphertext. No backup or replica brings it back."""
    from forkmind.capsules import forgetting

    with opened(current_settings()) as database:
        result = forgetting.forget(current_vault(), database, capsule_id, confirm)
    terminal.print_json(result) if as_json else print(f"Forgot capsule {result.id}.")
    terminal.notes(result.notes)


def _passphrase(given: str | None, twice: bool) -> str:
    if given is not None:
        return given
    if sys.stdin.isatty():
        return str(prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True))
    if line := sys.stdin.readline().rstrip("\r\n"):
        return line
    raise InputError("There is no terminal to ask for the passphrase on. Give --passphrase, or pipe it in.")


def export(
    capsule_id: CapsuleId,
    passphrase: Passphrase = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Default: capsule-ID.json.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a capsule to one file, under a passphrase of at least 8 characters."""
    from forkmind.capsules.bundles import export_bundle
    from forkmind.capsules.durable import replace_private
    from forkmind.wire.jsontext import dumps, indent

    vault = current_vault()
    vault.load(capsule_id)  # Before the prompt.
    bundle = export_bundle(vault, capsule_id, _passphrase(passphrase, twice=True))
    out = out or Path(f"capsule-{bundle['id']}.json")
    try:
        replace_private(out, indent(dumps(bundle)) + b"\n")  # Synced, since it may soon be the only copy.
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot write {out}. Give --out a file in a folder that you can write to ({error})."
        ) from error
    terminal.print_json({"id": bundle["id"], "file": str(out)}) if as_json else print(printable(f"Exported to {out}."))


def import_(
    file: Annotated[str, Argument(help="A bundle, from this ForkMind or npm's.")],
    passphrase: Passphrase = None,
    as_json: AsJson = False,
) -> None:
    """Verify a bundle and add its capsule, with the same id."""
    from forkmind.capsules.bundles import MAX_BUNDLE_BYTES, import_bundle
    from forkmind.wire.jsontext import NotJsonError, loads

    text, name = read_input(file, MAX_BUNDLE_BYTES)
    try:
        bundle = loads(text.encode())
    except NotJsonError as error:
        raise InputError(f"{name} is not JSON ({error}). Copy the bundle again, or export a new one.") from error
    _print_saved("Imported", import_bundle(current_vault(), bundle, _passphrase(passphrase, twice=False)), as_json)


def upgrade(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Default: all of them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Save npm ForkMind's capsules again in this format. Their old ids keep working."""
    from forkmind.capsules import saving

    result = saving.upgrade(current_vault(), ids or [])
    terminal.notes(result.problems)
    if as_json:
        terminal.print_json(result)
    else:
        print(
            *(f"{old} → {new}" for old, new in result.upgraded.items()),
            f"Upgraded {count(len(result.upgraded), 'capsule')}.",
            sep="\n",
        )
    raise Exit(1 if result.problems else 0)


COMMANDS: list[Callable[..., None]] = [save, list_, show, verify, stats, forget, export, import_, upgrade]
