"""`forkmind context replicas`: the folders that capsules are mirrored to."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli.options import AsJson, current_settings
from forkmind.cli.render import terminal
from forkmind.cli.render.capsules import print_replicas, print_synced

if TYPE_CHECKING:
    from forkmind.capsules.vault import Vault

Folder = Annotated[Path, Argument(help="A folder, best on another disk.")]


def current_vault() -> "Vault":
    """Open the capsules of the project in the working directory."""
    from forkmind.capsules.vault import Vault

    return Vault(current_settings())


def add(folder: Folder, as_json: AsJson = False) -> None:
    """Mirror capsules to a folder, now and at every save. It never gets a key."""
    from forkmind.capsules.replicas import add_replica

    synced = add_replica(current_vault(), folder.expanduser())
    print_synced(synced, as_json)


def remove(folder: Folder, as_json: AsJson = False) -> None:
    """Stop mirroring to a folder. Its files stay."""
    from forkmind.capsules.replicas import remove_replica

    name = remove_replica(current_vault(), folder.expanduser())
    terminal.print_result({"removed": name}, as_json, f"Removed {name}. Its files stay.")


def list_(as_json: AsJson = False) -> None:
    """Show which replicas are in reach, and what they lack."""
    from forkmind.capsules.replicas import statuses

    replicas = statuses(current_vault())
    if as_json:
        terminal.print_json({"replicas": replicas})
    elif replicas:
        print_replicas(replicas)
    else:
        terminal.note("There are no replicas. Add one with `forkmind context replicas add FOLDER`.")


def sync(
    adopt: Annotated[bool, Option("--adopt", help="Also take in capsules that another `.forkmind/` saved.")] = False,
    as_json: AsJson = False,
) -> None:
    """Repair every copy in reach, and remove forgotten capsules. Exits 1 if anything is left to do."""
    from forkmind.capsules import replicas

    synced = replicas.sync(current_vault(), adopt)
    print_synced(synced, as_json)
    if synced.failed:
        raise Exit(1)


COMMANDS: list[Callable[..., None]] = [add, remove, list_, sync]
