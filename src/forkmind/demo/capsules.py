"""The demo's capsule: the branch that failed, put away with a note of what it taught."""

from forkmind.capsules.saving import save_node
from forkmind.capsules.vault import Vault
from forkmind.settings import Settings
from forkmind.store.database import Database

_DIGEST = "The first try at the paging bug edited the slice, and the tests still failed.\nThe cause was the rounding."


def archive_failure(settings: Settings, database: Database) -> None:
    save_node(Vault(settings), database, "failed-fix", title="Paging bug: the dead end", digest=_DIGEST)
