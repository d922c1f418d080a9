"""The rules for naming agents, and for how many children a snapshot may have."""

import re
from collections.abc import Collection

from forkmind.errors import InputError, NotFoundError
from forkmind.livebranch.models import CONTROL

MAX_CHILDREN = 1000


def check_name(name: object) -> str:
    """Return the name, or refuse it if an agent cannot have it."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise InputError(f"{name!r} cannot name an agent. Use up to 60 letters, digits, dashes and underscores.")
    return name


def check_child_names(names: Collection[str], taken: Collection[str] = ()) -> None:
    """Refuse new children that are too many or badly named. `taken` are the names of the snapshot's other children."""
    if not 1 <= len(names) <= MAX_CHILDREN - len(taken):
        raise InputError(
            f"A snapshot has 1 to {MAX_CHILDREN:,} children. Give at least one hint, or remove some children."
        )
    # Names become file names, and some file systems ignore case.
    used = {CONTROL, *(name.casefold() for name in taken)}
    for name in names:
        check_name(name)
        if name.casefold() in used:
            raise InputError(f"The name {name!r} is taken in this fan-out. Choose another.")
        used.add(name.casefold())


def not_live(name: str) -> NotFoundError:
    """Make the error for a name that no agent or snapshot has."""
    return NotFoundError("agent", f"No live agent or snapshot is named {name!r}. `forkmind live ls` lists them.")
