"""Saves, verifies, and only then drops. A handle is sent only for an item that a readable capsule holds."""

from collections.abc import Iterator
from contextlib import suppress

from forkmind.capsules import saving
from forkmind.capsules.content import MAX_BYTES, checked_content
from forkmind.capsules.vault import Vault
from forkmind.errors import ForkMindError
from forkmind.offload.batches import Batch, Policy, Shortened, apply_batches, new_batch, plan_batch
from forkmind.offload.handles import label_of
from forkmind.offload.items import Context, Item, digest
from forkmind.offload.ledger import Ledger
from forkmind.settings import Settings
from forkmind.wire.jsontext import Json, dumps

_TITLE = "offloaded tool results"
_CAPSULE_BYTES = MAX_BYTES // 2


class Offloader:
    """Offloads from one request. Its methods read and write files, so they do not belong on an event loop."""

    def __init__(self, settings: Settings, context: Context, policy: Policy) -> None:
        self.notes: list[str] = []
        self._context = context
        self._policy = policy
        self._vault = Vault(settings)
        self._ledger = Ledger(settings.store_dir)
        self._conversation = digest(context.dialect.name, context.opening, policy.at_tokens, policy.keep_tools)

    def shorten(self) -> Shortened:
        """The request with its conversation's batches, and with a new one if that is due and could be saved."""
        stored = self._ledger.batches(self._conversation)
        batches, shortened = self._with_standing_batches(stored)
        if batches == stored and not plan_batch(self._context, shortened, self._policy):
            return shortened
        try:
            with self._vault.writing():
                return self._with_new_batch()
        except ForkMindError as error:
            self.notes.append(f"Nothing more was offloaded, since it could not be saved. {error}")
            return shortened

    def _with_new_batch(self) -> Shortened:
        """Plan again, now that the lock is held. Another worker may have made this batch meanwhile."""
        stored = self._ledger.batches(self._conversation)
        batches, shortened = self._with_standing_batches(stored)
        if batches != stored:
            self._ledger.write_batches(self._conversation, batches)
        saved_before = self._ledger.capsules_of(item.key for item in self._context.items)
        forgotten_ids = self._vault.tombstones()
        forgotten_items = {key for key, capsule_id in saved_before.items() if capsule_id in forgotten_ids}
        items = plan_batch(self._context, shortened, self._policy, spared=forgotten_items)
        if not items:
            return shortened
        batches.append(new_batch(self._context, self._save(items, saved_before)))
        self._ledger.write_batches(self._conversation, batches)
        return apply_batches(self._context, batches)

    def _with_standing_batches(self, stored: list[Batch]) -> tuple[list[Batch], Shortened]:
        """Apply the stored batches, and one more that returns the items of any capsule that is gone."""
        shortened = apply_batches(self._context, stored)
        gone_ids = {capsule_id for capsule_id in set(shortened.capsule_by_item.values()) if not self._opens(capsule_id)}
        if not gone_ids:
            return [*stored], shortened
        self.notes.extend(
            f"Capsule {capsule_id} was forgotten or cannot be read, so no handle points to it any more."
            for capsule_id in sorted(gone_ids)
        )
        returned = [key for key, capsule_id in shortened.capsule_by_item.items() if capsule_id in gone_ids]
        batches = [*stored, new_batch(self._context, {}, returned)]
        return batches, apply_batches(self._context, batches)

    def _opens(self, capsule_id: str) -> bool:
        """Whether a capsule's key, manifest and root are sound. Its items were verified when the batch was made."""
        try:
            self._vault.load(capsule_id, segment_ids=[capsule_id])
        except ForkMindError:
            return False
        return True

    def _save(self, items: list[Item], saved_before: dict[str, str]) -> dict[str, str]:
        """Return a verified capsule for each item. One that another conversation saved is not saved again."""
        earlier_ids = {saved_before[item.key] for item in items if item.key in saved_before}
        labels_by_capsule = {capsule_id: self._labels_in(capsule_id) for capsule_id in earlier_ids}
        capsule_by_item = {}
        unsaved = []
        for item in items:
            capsule_id = saved_before.get(item.key)
            if capsule_id and label_of(item.key) in labels_by_capsule[capsule_id]:
                capsule_by_item[item.key] = capsule_id
            else:
                unsaved.append(item)
        for group in _fitting_a_capsule(unsaved):
            saved = saving.save(self._vault, checked_content([_as_message(item) for item in group], _TITLE))
            self.notes.extend(saved.notes)
            newly_saved = {item.key: saved.id for item in group}
            self._ledger.note_capsules(newly_saved)
            capsule_by_item |= newly_saved
        return capsule_by_item

    def _labels_in(self, capsule_id: str) -> set[str]:
        """The labels of a capsule's items, or none unless all of it verifies."""
        with suppress(ForkMindError):
            return {message.get("label", "") for message in self._vault.load(capsule_id).content.items}
        return set()


def _as_message(item: Item) -> Json:
    call = item.result.call
    content = item.value if isinstance(item.value, str) else [item.value]
    return {"role": "tool", "tool_call_id": call.id, "name": call.name, "label": label_of(item.key), "content": content}


def _fitting_a_capsule(items: list[Item]) -> Iterator[list[Item]]:
    """The items in groups. There is one group, unless they are too large for one capsule."""
    group: list[Item] = []
    group_bytes = 0
    for item in items:
        size_bytes = len(dumps(item.value))
        if group and group_bytes + size_bytes > _CAPSULE_BYTES:
            yield group
            group = []
            group_bytes = 0
        group.append(item)
        group_bytes += size_bytes
    if group:
        yield group
