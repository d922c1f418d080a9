"""`forkmind context replicas`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli.options import AsJson, current_settings
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import count, printable

if TYPE_CHECKING:
    from forkmind.capsules.models import Replica, Synced
    from forkmind.capsules.vault import Vault

Folder = Annotated[Path, Argument(help="A folder, best on another disk.")]


def current_vault() -> "Vault":
    from forkmind.capsules.vault import Vault

    return Vault(current_settings())


def print_replicas(replicas: "list[Replica]") -> None:
    for one in replicas:
        state = f"{count(one.capsules, 'capsule')}, {one.missing} missing" if one.reachable else "offline"
        print(printable(f"{one.target}: {state}"))


def _print_synced(result: "Synced", as_json: bool) -> None:
    terminal.notes([*result.problems, *result.notes])
    if as_json:
        terminal.print_json(result)
    else:
        sizes = f"{count(result.capsules, 'capsule')} on {count(result.targets, 'replica')}"
        print(f"{sizes}: {result.copied} copied or repaired, {result.shredded} shredded, {result.failed} failed.")


def add(folder: Folder, as_json: AsJson = False) -> None:
    """Mirror capsules to a folder, now and at every save. It never gets a key."""
    from forkmind.capsules.replicas import add_replica

    _print_synced(add_replica(current_vault(), folder.expanduser()), as_json)


def remove(folder: Folder, as_json: AsJson = False) -> None:
    """Stop mirroring to a folder. Its files stay."""
    from forkmind.capsules.replicas import remove_replica

    name = remove_replica(current_vault(), folder.expanduser())
    terminal.print_json({"removed": name}) if as_json else print(printable(f"Removed {name}. Its files stay."))


def list_(as_json: AsJson = False) -> None:
    """Show which replicas are in reach, and what they lack."""
    from forkmind.capsules.replicas import statuses

    found = statuses(current_vault())
    if as_json:
        terminal.print_json({"replicas": found})
    elif found:
        print_replicas(found)
    else:
        terminal.note("There are no replicas. Add one with `forkmind context replicas add FOLDER`.")


def sync(
    adopt: Annotated[bool, Option("--adopt", help="Also take in capsules that another `.forkmind/` saved.")] = False,
    as_json: AsJson = False,
) -> None:
    """Repair every copy in reach, and remove forgotten capsules. Exits 1 if anything is left to do."""
    from forkmind.capsules import replicas

    _print_synced(result := replicas.sync(current_vault(), adopt), as_json)
    raise Exit(1 if result.failed else 0)


COMMANDS: list[Callable[..., None]] = [add, remove, list_, sync]
