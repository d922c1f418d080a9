"""What offloading remembers in the store's folder, so that restarts and other processes send the same bytes.

In `offloads/`, `batches/` has a file for each conversation, and `items/` one that names each item's capsule. They hold
digests and ids, and no text. Writers hold the vault's lock. Without them, each conversation gets one new batch.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from forkmind.capsules.durable import make_folder, replace_private
from forkmind.offload.batches import Batch


class Ledger:
    """Reads and writes those files. It caches nothing."""

    def __init__(self, store: Path) -> None:
        self._batches = store / "offloads" / "batches"
        self._items = store / "offloads" / "items"

    def batches(self, conversation: str) -> list[Batch]:
        """A conversation's batches, oldest first. A damaged file reads as none, and the next batch replaces it."""
        try:
            return msgspec.json.decode((self._batches / conversation).read_bytes(), type=list[Batch])
        except (FileNotFoundError, msgspec.DecodeError):
            return []

    def write_batches(self, conversation: str, batches: list[Batch]) -> None:
        make_folder(self._batches)
        replace_private(self._batches / conversation, msgspec.json.encode(batches))

    def capsules_of(self, item_keys: Iterable[str]) -> dict[str, str]:
        """The capsule that each of these items was last saved in, if it ever was."""
        paths = [self._items / key for key in item_keys]
        return {path.name: path.read_text("ascii", errors="replace") for path in paths if path.exists()}

    def note_capsules(self, capsule_by_item: Mapping[str, str]) -> None:
        make_folder(self._items)
        for key, capsule_id in capsule_by_item.items():
            (self._items / key).write_text(capsule_id, "ascii")
