"""Capsules from Python: `project.capsules`."""

import builtins
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from forkmind.capsules import bundles, forgetting, reading, replicas, saving
from forkmind.capsules.content import checked_content
from forkmind.capsules.holders import find_holders
from forkmind.capsules.models import (
    Capsule,
    CapsuleCheck,
    CapsulePage,
    CapsuleStats,
    Forgotten,
    Holders,
    Messages,
    Replica,
    Restored,
    Saved,
    Synced,
    Upgrade,
)
from forkmind.capsules.vault import Vault
from forkmind.history.paging import MAX_LIMIT
from forkmind.settings import Settings
from forkmind.store.database import Database


class Capsules:
    """A project's capsules: context that was moved into encrypted storage."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._vault = Vault(settings)
        self._database = database

    def save(
        self,
        items: Iterable[Any],
        title: str | None = None,
        *,
        digest: str | None = None,
        source_node_ids: Sequence[str] = (),
    ) -> Saved:
        """Save messages as a capsule. They are dicts, or the objects that the provider SDKs return."""
        plain = [
            item.model_dump(mode="json", exclude_unset=True) if hasattr(item, "model_dump") else item for item in items
        ]
        return saving.save(self._vault, checked_content(plain, title, digest, [*source_node_ids]))

    def save_node(self, ref: str, title: str | None = None, *, digest: str | None = None, purge: bool = False) -> Saved:
        """Archive the conversation at a node, with its system prompt and its reply. `purge` then removes its nodes."""
        return saving.save_node(self._vault, self._database, ref, title, digest, purge=purge)

    def list(self, query: str = "", *, limit: int = MAX_LIMIT, cursor: str | None = None) -> CapsulePage:
        """The capsules, newest first. `query` is looked for in ids, titles and digests."""
        return reading.list_capsules(self._vault, query, limit, cursor)

    def stats(self) -> CapsuleStats:
        """How many capsules there are, and their size."""
        return reading.stats(self._vault)

    def digest(self, id: str) -> Capsule:
        """A capsule's digest and segment map, once every segment has verified."""
        return reading.describe(self._vault, id)

    def restore(self, id: str, *, grep: str | None = None) -> Restored:
        """A capsule's items, or those that hold `grep`."""
        return reading.restore(self._vault, id, grep)

    def segment(self, id: str, segment_id: str) -> dict[str, Any]:
        """One segment of a capsule. No other is decrypted."""
        return reading.segments(self._vault, id, [segment_id])[0]

    def messages(self, id: str, *, dialect: str | None = None) -> Messages:
        """A capsule's items as messages that are ready to send."""
        return reading.messages(self._vault, id, dialect)

    def verify(self, id: str) -> CapsuleCheck:
        """Check this project's copy and each replica's. Heals nothing."""
        return reading.verify(self._vault, id)

    def holders(self, id: str) -> Holders:
        """What else holds a capsule's text, and would keep it if the capsule were forgotten."""
        return find_holders(self._vault, self._database, id)

    def forget(self, id: str, *, confirm: str) -> Forgotten:
        """Destroy a capsule for good. `confirm` repeats the id."""
        return forgetting.forget(self._vault, self._database, id, confirm)

    def export_bundle(self, id: str, passphrase: str) -> dict[str, Any]:
        """A capsule as one document, encrypted with the passphrase."""
        return bundles.export_bundle(self._vault, id, passphrase)

    def import_bundle(self, bundle: dict[str, Any], passphrase: str) -> Saved:
        """Save the capsule in a bundle that `export_bundle` made."""
        return bundles.import_bundle(self._vault, bundle, passphrase)

    def upgrade(self, *ids: str) -> Upgrade:
        """Save npm ForkMind's capsules again in this format. Without ids, all of them."""
        return saving.upgrade(self._vault, [*ids])

    def replicas(self) -> builtins.list[Replica]:
        """Each folder that keeps copies, and what it lacks."""
        return replicas.statuses(self._vault)

    def add_replica(self, folder: str | os.PathLike[str]) -> Synced:
        """Keep a copy of every capsule in this folder, which is made if need be."""
        return replicas.add_replica(self._vault, Path(folder).expanduser())

    def remove_replica(self, folder: str | os.PathLike[str]) -> None:
        """Stop keeping copies in this folder. Its files stay."""
        replicas.remove_replica(self._vault, Path(folder).expanduser())

    def sync(self, *, adopt: bool = False) -> Synced:
        """Repair every copy in reach, and carry tombstones to the replicas."""
        return replicas.sync(self._vault, adopt)
