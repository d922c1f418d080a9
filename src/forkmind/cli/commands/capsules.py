"""`forkmind context`: save messages into encrypted capsules, and read, move and forget those."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from forkmind.cli.commands.replicas import current_vault
from forkmind.cli.inputs import read_input
from forkmind.cli.options import AsJson, Cursor, Limit, open_store
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.capsules import print_capsule_page, print_digest, print_items, print_replicas, print_saved
from forkmind.cli.render.passphrases import get_passphrase
from forkmind.cli.render.terminal import printable
from forkmind.cli.render.wording import count
from forkmind.errors import InputError

CapsuleId = Annotated[str, Argument(metavar="ID", help="The 12 hex digits in its handle.")]
Passphrase = Annotated[str | None, Option("--passphrase", "-p", help="Asked for when left out.")]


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
    if file and from_node is not None:
        raise InputError("--file and --from-node both say what to save. Give one of them.")
    vault = current_vault()
    if from_node is None:
        text, source_name = read_input(file, MAX_BYTES)
        saved = saving.save(vault, parse_content(text, source_name, title, digest))
    else:
        with open_store() as database:
            saved = saving.save_node(vault, database, from_node, title, digest, purge=purge)
    print_saved("Saved", saved, as_json)


def list_(
    query: Annotated[str, Option("--query", "-q", help="Only those with this in their id, title or digest.")] = "",
    limit: Limit = 1000,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List capsules, newest first."""
    from forkmind.capsules.reading import list_capsules

    page = list_capsules(current_vault(), query, limit, cursor)
    if as_json:
        terminal.print_json(page)
    elif page.capsules:
        print_capsule_page(page)
    elif query:
        terminal.note("No capsule matches.")
    else:
        terminal.note("There are no capsules. Begin with `forkmind context save --from-node HEAD`.")


def stats(as_json: AsJson = False) -> None:
    """Count capsules and tokens, and show the replicas."""
    from forkmind.capsules import reading

    totals = reading.stats(current_vault())
    if as_json:
        terminal.print_json(totals)
        return
    line = wording.joined(
        count(totals.total, "capsule"),
        count(totals.bytes, "byte"),
        f"about {count(totals.tokens_estimated, 'token')}",
        f"{totals.with_digest} with a digest",
        f"{totals.forgotten} forgotten",
    )
    print(line)
    print_replicas(totals.replicas)


def show(
    capsule_id: CapsuleId,
    digest_only: Annotated[bool, Option("--digest-only", help="Only its digest and its segments' ids.")] = False,
    segment: Annotated[str | None, Option(metavar="SEG", help="Only this segment.")] = None,
    messages: Annotated[bool, Option("--messages", help="JSON that is ready to send.")] = False,
    dialect: Annotated[
        str | None, Option(help="For --messages: `chat`, `responses`, `messages`, `gemini`, `ollama` or `bedrock`.")
    ] = None,
    grep: Annotated[str | None, Option(metavar="TEXT", help="Only the items that hold this text.")] = None,
    as_json: AsJson = False,
) -> None:
    """Verify a capsule, healing it from a replica if need be, and print it."""
    as_messages = messages or dialect is not None
    views_asked_for = [digest_only, segment is not None, as_messages, grep is not None]
    if views_asked_for.count(True) > 1:
        raise InputError("--digest-only, --segment, --messages and --grep each choose what to show. Give one of them.")
    if digest_only:
        _show_digest(capsule_id, as_json)
    elif segment is not None:
        _show_segment(capsule_id, segment, as_json)
    elif as_messages:
        _show_messages(capsule_id, dialect)
    else:
        _show_items(capsule_id, grep, as_json)


def _show_digest(capsule_id: str, as_json: bool) -> None:
    from forkmind.capsules import reading

    capsule = reading.describe(current_vault(), capsule_id)
    terminal.notes(capsule.notes)
    if as_json:
        terminal.print_json(capsule)
    else:
        print_digest(capsule)


def _show_segment(capsule_id: str, segment_id: str, as_json: bool) -> None:
    from forkmind.capsules import reading

    items = reading.segments(current_vault(), capsule_id, [segment_id])
    terminal.notes(items[0].get("segmentNotes", []))
    if as_json:
        terminal.print_json(items[0])
    else:
        print_items(items)


def _show_messages(capsule_id: str, dialect: str | None) -> None:
    from forkmind.capsules import reading

    messages = reading.messages(current_vault(), capsule_id, dialect)
    terminal.notes(messages.notes)
    terminal.print_json(messages)


def _show_items(capsule_id: str, grep: str | None, as_json: bool) -> None:
    from forkmind.capsules import reading

    restored = reading.restore(current_vault(), capsule_id, grep)
    terminal.notes(restored.notes)
    if as_json:
        terminal.print_json(restored)
    elif restored.items:
        print(printable(f"{restored.id}  {restored.title}\n"))
        print_items(restored.items)
    else:
        terminal.note("No item holds that text.")


def verify(capsule_id: CapsuleId, as_json: AsJson = False) -> None:
    """Check that parents resolve, that there is no cycle and that every hash holds. Exits 1 on damage."""
    from forkmind.capsules import reading

    check = reading.verify(current_vault(), capsule_id)
    lines = list(check.problems)
    if not lines:
        lines.append("The capsule is whole: its parents resolve, it has no cycle and its hashes hold.")
    for replica in check.replicas:
        lines.append(f"{replica.target}: {replica.state}")
    terminal.print_result(check, as_json, "\n".join(lines))
    if not check.ok:
        raise Exit(1)


def forget(
    capsule_id: CapsuleId,
    confirm: Annotated[str | None, Option(metavar="ID", help="The id again.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only name what else holds its text.")] = False,
    as_json: AsJson = False,
) -> None:
    """Destroy a capsule's key, then its ciphertext. No backup or replica brings it back."""
    from forkmind.capsules import forgetting
    from forkmind.capsules.holders import find_holders

    if dry_run:
        with open_store() as database:
            found = find_holders(current_vault(), database, capsule_id)
        lines = found.notes or ["Nothing else in this project's store holds its text."]
        terminal.print_result(found, as_json, "\n".join(lines))
        return
    with open_store() as database:
        forgotten = forgetting.forget(current_vault(), database, capsule_id, confirm)
    terminal.print_result(forgotten, as_json, f"Forgot capsule {forgotten.id}.")
    terminal.notes(forgotten.notes)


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
    capsule = vault.load(capsule_id)  # So that a wrong id fails before the passphrase is asked for.
    terminal.notes(list(capsule.notes))
    passphrase = get_passphrase(passphrase, ask_twice=True)
    bundle = export_bundle(vault, capsule_id, passphrase)
    out = out or Path(f"capsule-{bundle['id']}.json")
    try:
        replace_private(out, indent(dumps(bundle)) + b"\n")  # Synced, since it may soon be the only copy.
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot write {out}. Give --out a file in a folder that you can write to ({error})."
        ) from error
    terminal.print_result({"id": bundle["id"], "file": str(out)}, as_json, f"Exported to {out}.")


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
    vault = current_vault()
    passphrase = get_passphrase(passphrase, ask_twice=False)
    saved = import_bundle(vault, bundle, passphrase)
    print_saved("Imported", saved, as_json)


def upgrade(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Default: all of them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Save npm ForkMind's capsules again in this format. Their old ids keep working."""
    from forkmind.capsules import saving

    result = saving.upgrade(current_vault(), ids or [])
    terminal.notes(result.problems)
    lines = [f"{old_id} → {new_id}" for old_id, new_id in result.upgraded.items()]
    lines.append(f"Upgraded {count(len(result.upgraded), 'capsule')}.")
    terminal.print_result(result, as_json, "\n".join(lines))
    if result.problems:
        raise Exit(1)


COMMANDS: list[Callable[..., None]] = [save, list_, show, verify, stats, forget, export, import_, upgrade]
