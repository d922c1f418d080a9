"""The MCP tools that offload context into capsules, and get it back."""

from typing import Annotated, Any

from msgspec import Meta

from forkmind.capsules import bundles, forgetting, reading, replicas, saving
from forkmind.capsules.content import checked_content
from forkmind.capsules.holders import find_holders
from forkmind.capsules.models import Capsule
from forkmind.capsules.vault import Vault
from forkmind.errors import InputError, TooLargeError
from forkmind.mcp.tool import Cursor, ListTool, LongTool, McpTool, Ref, ToolContext
from forkmind.mcp.truncate import cursor_field, json_text, page
from forkmind.wire.jsontext import Json

CapsuleId = Annotated[str, Meta(description="The 12 hex digits in the capsule's handle.")]
Passphrase = Annotated[str, Meta(description="At least 8 characters. It comes from the user.")]
Items = Annotated[
    list[dict[str, Any]], Meta(min_length=1, description='Whole messages, such as {"role": "user", "content": "…"}.')
]


class SaveCapsuleTool(McpTool, frozen=True, kw_only=True):
    """Move context into an encrypted capsule, to free your window. Give `items`, or `fromNodeId` for a recorded
    conversation. Confirm with forkmind_context_digest before you drop anything, and keep the result's `handle` in its
    place.
    """

    name = "context_save"
    effect = "adds"
    recalls = False
    title: str | None = None
    items: Items | None = None
    digest: Annotated[
        str | None,
        Meta(
            description="Your summary, up to 5 lines. It and the title are then NOT encrypted, "
            "so omit it for sensitive material."
        ),
    ] = None
    source_node_ids: list[str] = []
    from_node_id: Ref | None = None

    def call(self, context: ToolContext) -> Any:
        if self.from_node_id is None:
            vault = Vault(context.settings)
            content = checked_content(self.items, self.title, self.digest, self.source_node_ids)
            return saving.save(vault, content)
        if self.items:
            raise InputError("`items` and `fromNodeId` both say what to save. Give one of them.")
        return saving.save_node(Vault(context.settings), context.database, self.from_node_id, self.title, self.digest)


class ListCapsulesTool(ListTool, frozen=True, kw_only=True):
    """Capsules, newest first, with their digests. Nothing is restored."""

    name = "context_list"
    q: Annotated[str, Meta(description="Text to look for in ids, titles and digests.")] = ""

    def read(self, context: ToolContext, limit: int) -> Json:
        listed = reading.list_capsules(Vault(context.settings), self.q, limit, self.cursor)
        rows = [_capsule_row(capsule) for capsule in listed.capsules]
        return {"count": len(rows), "capsules": rows, **cursor_field(listed.next_cursor)}


def _capsule_row(capsule: Capsule) -> Json:
    row: Json = {
        "id": capsule.id,
        "title": capsule.title,
        "digest": capsule.digest,
        "bytes": capsule.bytes,
        "createdAt": capsule.created_at,
        "segments": len(capsule.dag.segments),
    }
    if capsule.problem:
        row["problem"] = capsule.problem
    return row


class CapsuleDigestTool(LongTool, frozen=True, kw_only=True):
    """Proof that a capsule is whole on disk: it checks all the ciphertext, and fails on damage. Gives the digest and
    the segments' ids, without the content. Use it after saving, and before restoring.
    """

    name = "context_digest"
    id: CapsuleId

    def call(self, context: ToolContext) -> Any:
        return reading.describe(Vault(context.settings), self.id)


class RestoreCapsuleTool(LongTool, frozen=True, kw_only=True):
    """Get a capsule's content back, verified. Prefer `grep` or `segmentIds`, so as not to refill your window. An item
    that is too long for one result comes in numbered parts.
    """

    name = "context_restore"
    id: CapsuleId
    segment_ids: list[str] = []
    grep: Annotated[str | None, Meta(description="Only the items that hold this text.")] = None
    as_messages: Annotated[bool, Meta(description="As messages that are ready to send.")] = False
    cursor: Cursor = None

    def call(self, context: ToolContext) -> Any:
        vault = Vault(context.settings)
        choices = [bool(self.segment_ids), self.grep is not None, self.as_messages]
        if choices.count(True) > 1:
            raise InputError("`segmentIds`, `grep` and `asMessages` each choose what to restore. Give one of them.")
        if self.segment_ids:
            return self._segments(vault, context.max_characters)
        if self.as_messages:
            return self._messages(vault, context.max_characters)
        return self._items(vault, context.max_characters)

    def _segments(self, vault: Vault, cap: int) -> Json:
        segments = reading.segments(vault, self.id, self.segment_ids)
        shown, next_page = page(segments, self.cursor, cap)
        return {"id": self.id, "items": shown, **next_page}

    def _messages(self, vault: Vault, cap: int) -> Json:
        restored = reading.messages(vault, self.id)
        first_page_fields = {}
        if restored.system:
            first_page_fields["system"] = restored.system
        if restored.notes:
            first_page_fields["notes"] = restored.notes
        shown, next_page = page(restored.messages, self.cursor, cap - len(json_text(first_page_fields)))
        result: Json = {"id": restored.id, "title": restored.title, "messages": shown}
        if not self.cursor:
            result |= first_page_fields
        return result | next_page

    def _items(self, vault: Vault, cap: int) -> Json:
        restored = reading.restore(vault, self.id, self.grep)
        items = []
        for item in restored.items:
            if "segmentIds" in item and len(json_text(item)) > cap // 2:
                items.extend(self._parts_of(vault, item))
            else:
                items.append(item)
        result: Json = {"id": restored.id, "title": restored.title, "digest": restored.digest}
        if restored.notes:
            result["notes"] = restored.notes
        shown, next_page = page(items, self.cursor, cap - len(restored.digest or "") - len("".join(restored.notes)))
        return {**result, "items": shown, **next_page}

    def _parts_of(self, vault: Vault, item: Json) -> list[Json]:
        """Return a long item as its numbered parts. With `grep`, only those that hold the text."""
        parts = reading.segments(vault, self.id, item["segmentIds"])
        wanted = (self.grep or "").casefold()
        matching = [part for part in parts if wanted in part["content"].casefold()]
        if not matching:  # The text spans two parts.
            return parts
        return matching


class ForgetCapsuleTool(McpTool, frozen=True, kw_only=True):
    """Destroy a capsule for good: no backup brings it back. Use it only when the user asks."""

    name = "context_forget"
    effect = "destroys"
    recalls = False
    id: CapsuleId
    confirm: Annotated[str, Meta(description="The id again.")]
    dry_run: Annotated[bool, Meta(description="Only name what else holds its text.")] = False

    def call(self, context: ToolContext) -> Any:
        if self.dry_run:
            return find_holders(Vault(context.settings), context.database, self.id)
        return forgetting.forget(Vault(context.settings), context.database, self.id, self.confirm)


class ReplicasTool(McpTool, frozen=True, kw_only=True):
    """The state of the folders that capsules are mirrored to. `sync` repairs them first."""

    name = "context_replicas"
    effect = "adds"
    recalls = False
    sync: bool = False

    def call(self, context: ToolContext) -> Any:
        vault = Vault(context.settings)
        result: Json = {}
        if self.sync:
            result["sync"] = replicas.sync(vault)
        result["replicas"] = replicas.statuses(vault)
        return result


class CapsuleStatsTool(McpTool, frozen=True, kw_only=True):
    """How many capsules there are, and about how many tokens they hold."""

    name = "context_stats"
    recalls = False

    def call(self, context: ToolContext) -> Any:
        return reading.stats(Vault(context.settings))


class ExportCapsuleTool(McpTool, frozen=True, kw_only=True):
    """A capsule as a bundle under a passphrase, for another machine."""

    name = "context_export"
    id: CapsuleId
    passphrase: Passphrase

    def call(self, context: ToolContext) -> Any:
        bundle = bundles.export_bundle(Vault(context.settings), self.id, self.passphrase)
        size = len(json_text(bundle))
        cap = context.max_characters
        if size > cap:
            raise TooLargeError(
                f"The bundle has {size} characters, over the cap of {cap}, and part of one is useless. "
                f"Run `forkmind context export {self.id} --out FILE` instead."
            )
        return bundle


class ImportCapsuleTool(McpTool, frozen=True, kw_only=True):
    """Verify a bundle, and add its capsule under the same id."""

    name = "context_import"
    effect = "adds"
    bundle: dict[str, Any]
    passphrase: Passphrase

    def call(self, context: ToolContext) -> Any:
        return bundles.import_bundle(Vault(context.settings), self.bundle, self.passphrase)


TOOLS: list[type[McpTool]] = [
    SaveCapsuleTool,
    ListCapsulesTool,
    CapsuleDigestTool,
    RestoreCapsuleTool,
    ForgetCapsuleTool,
    ReplicasTool,
    CapsuleStatsTool,
    ExportCapsuleTool,
    ImportCapsuleTool,
]
