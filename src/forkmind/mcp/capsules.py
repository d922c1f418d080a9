"""Tools that offload context and get it back."""

from typing import Annotated, Any

from msgspec import Meta

from forkmind.capsules import bundles, forgetting, reading, replicas, saving
from forkmind.capsules.content import checked
from forkmind.capsules.vault import Vault
from forkmind.errors import InputError, TooLargeError
from forkmind.mcp.tool import Cursor, ListTool, LongTool, McpTool, Ref, ToolContext
from forkmind.mcp.truncate import following, page, text_of
from forkmind.wire.jsontext import Json

CapsuleId = Annotated[str, Meta(description="The 12 hex digits in the capsule's handle.")]
Passphrase = Annotated[str, Meta(description="At least 8 characters. It comes from the user.")]


class Save(McpTool, frozen=True, kw_only=True):
    """Move context into an encrypted capsule, to free your window. Give `items`, or `fromNodeId` for a recorded
    conversation. Confirm with forkmind_context_digest before you drop anything, and keep the result's `handle` in its
    place.
    """

    name = "context_save"
    effect = "adds"
    recalls = False
    title: str | None = None
    items: (
        Annotated[
            list[dict[str, Any]],
            Meta(min_length=1, description='Whole messages, such as {"role": "user", "content": "…"}.'),
        ]
        | None
    ) = None
    digest: Annotated[
        str | None,
        Meta(
            description="Your summary, up to 5 lines. It and the title are then NOT encrypted, "
            "so omit it for sensitive material."
        ),
    ] = None
    source_node_ids: list[str] = []
    from_node_id: Ref | None = None

    def call(self, kit: ToolContext) -> Any:
        if self.from_node_id is None:
            return saving.save(Vault(kit.settings), checked(self.items, self.title, self.digest, self.source_node_ids))
        if self.items:
            raise InputError("`items` and `fromNodeId` both say what to save. Give one of them.")
        return saving.save_node(Vault(kit.settings), kit.database, self.from_node_id, self.title, self.digest)


class List(ListTool, frozen=True, kw_only=True):
    """Capsules, newest first, with their digests. Nothing is restored."""

    name = "context_list"
    q: Annotated[str, Meta(description="Text to look for in ids, titles and digests.")] = ""

    def read(self, kit: ToolContext, limit: int) -> Json:
        found = reading.list_capsules(Vault(kit.settings), self.q, limit, self.cursor)
        rows = [
            {"id": one.id, "title": one.title, "digest": one.digest, "bytes": one.bytes, "createdAt": one.created_at}
            | {"segments": len(one.dag.segments), **({"problem": one.problem} if one.problem else {})}
            for one in found.capsules
        ]
        return {"count": len(rows), "capsules": rows, **following(found.next_cursor)}


class Digest(LongTool, frozen=True, kw_only=True):
    """Proof that a capsule is whole on disk: it checks all the ciphertext, and fails on damage. Gives the digest and
    the segments' ids, without the content. Use it after saving, and before restoring.
    """

    name = "context_digest"
    id: CapsuleId

    def call(self, kit: ToolContext) -> Any:
        return reading.describe(Vault(kit.settings), self.id)


class Restore(LongTool, frozen=True, kw_only=True):
    """Get a capsule's content back, verified. Prefer `grep` or `segmentIds`, so as not to refill your window. An item
    that is too long for one result comes in numbered parts.
    """

    name = "context_restore"
    id: CapsuleId
    segment_ids: list[str] = []
    grep: Annotated[str | None, Meta(description="Only the items that hold this text.")] = None
    as_messages: Annotated[bool, Meta(description="As messages that are ready to send.")] = False
    cursor: Cursor = None

    def call(self, kit: ToolContext) -> Any:
        vault = Vault(kit.settings)
        if bool(self.segment_ids) + (self.grep is not None) + self.as_messages > 1:
            raise InputError("`segmentIds`, `grep` and `asMessages` each choose what to restore. Give one of them.")
        if self.segment_ids:
            shown, more = page(reading.segments(vault, self.id, self.segment_ids), self.cursor, kit.cap)
            return {"id": self.id, "items": shown, **more}
        if self.as_messages:
            ready = reading.messages(vault, self.id)
            first = {name: value for name, value in (("system", ready.system), ("notes", ready.notes)) if value}
            shown, more = page(ready.messages, self.cursor, kit.cap - len(text_of(first)))
            return {"id": ready.id, "title": ready.title, "messages": shown, **({} if self.cursor else first), **more}
        whole = reading.restore(vault, self.id, self.grep)
        items = [part for item in whole.items for part in self._parts(vault, item, kit.cap // 2)]
        shown, more = page(items, self.cursor, kit.cap - len(whole.digest or ""))
        return {"id": whole.id, "title": whole.title, "digest": whole.digest, "items": shown, **more}

    def _parts(self, vault: Vault, item: Json, room: int) -> list[Json]:
        if "segmentIds" not in item or len(text_of(item)) <= room:
            return [item]
        parts = reading.segments(vault, self.id, item["segmentIds"])
        wanted = (self.grep or "").casefold()
        return [part for part in parts if wanted in part["content"].casefold()] or parts  # It may span two.


class Forget(McpTool, frozen=True, kw_only=True):
    """Destroy a capsule for good: no backup brings it back. Use it only when the user asks."""

    name = "context_forget"
    effect = "destroys"
    recalls = False
    id: CapsuleId
    confirm: Annotated[str, Meta(description="The id again.")]

    def call(self, kit: ToolContext) -> Any:
        return forgetting.forget(Vault(kit.settings), kit.database, self.id, self.confirm)


class Replicas(McpTool, frozen=True, kw_only=True):
    """The state of the folders that capsules are mirrored to. `sync` repairs them first."""

    name = "context_replicas"
    effect = "adds"
    recalls = False
    sync: bool = False

    def call(self, kit: ToolContext) -> Any:
        vault = Vault(kit.settings)
        return {**({"sync": replicas.sync(vault)} if self.sync else {}), "replicas": replicas.statuses(vault)}


class Stats(McpTool, frozen=True, kw_only=True):
    """How many capsules there are, and about how many tokens they hold."""

    name = "context_stats"
    recalls = False

    def call(self, kit: ToolContext) -> Any:
        return reading.stats(Vault(kit.settings))


class Export(McpTool, frozen=True, kw_only=True):
    """A capsule as a bundle under a passphrase, for another machine."""

    name = "context_export"
    id: CapsuleId
    passphrase: Passphrase

    def call(self, kit: ToolContext) -> Any:
        bundle = bundles.export_bundle(Vault(kit.settings), self.id, self.passphrase)
        if (size := len(text_of(bundle))) > kit.cap:
            raise TooLargeError(
                f"The bundle has {size} characters, over the cap of {kit.cap}, and part of one is useless. "
                f"Run `forkmind context export {self.id} --out FILE` instead."
            )
        return bundle


class Import(McpTool, frozen=True, kw_only=True):
    """Verify a bundle, and add its capsule under the same id."""

    name = "context_import"
    effect = "adds"
    bundle: dict[str, Any]
    passphrase: Passphrase

    def call(self, kit: ToolContext) -> Any:
        return bundles.import_bundle(Vault(kit.settings), self.bundle, self.passphrase)


TOOLS: list[type[McpTool]] = [Save, List, Digest, Restore, Forget, Replicas, Stats, Export, Import]
