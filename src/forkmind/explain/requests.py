"""Reads stored requests into groups of pieces. Each blob is read once, however many requests hold it."""

from typing import Any, Literal, NamedTuple, assert_never

from forkmind.explain.context import ContextPiece, Group
from forkmind.explain.pieces import PieceMaker, reply_at
from forkmind.store.blobs import layout_parts, read_blobs
from forkmind.store.database import Connection
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_object, dumps, loads_or_text
from forkmind.wire.neutral import Head, Reference
from forkmind.wire.prompt_fields import SCHEMA_FIELDS, TOOL_FIELDS, definitions_in, has_cache_mark

_Section = Literal["tools", "schema", "system", "history"]
_Place = tuple[ContextPiece | None, int]  # After which reply, and with how many of its calls still unanswered.

_BLOBS = "\0blobs"  # In an outline, the key of an object that stands for stored blobs.
_NOTHING = Group([])


class Sections(NamedTuple):
    """What one request holds itself."""

    head: Head
    tools: Group
    schema: Group
    system: Group
    history: Group
    asks_for_cache: bool  # In a field outside the sections.


class SectionReader:
    """Reads the requests of one run, in order."""

    def __init__(self, connection: Connection, maker: PieceMaker) -> None:
        self._connection = connection
        self._maker = maker
        # By dialect, section and blob id, and then by the place that the blob has.
        self._groups: dict[tuple[str, _Section, int], dict[_Place, Group]] = {}
        self._reply_items: dict[str, Json] = {}  # By their ids, which later requests may send in their place.

    def read(self, dialect: Dialect, path: str, layout: bytes, held: Group | None) -> Sections:
        """`held` is the history that comes before the request's own, if the request continues one by its id."""
        parts = layout_parts(layout)
        text = b"".join(part if isinstance(part, bytes) else dumps({_BLOBS: part}) for part in parts)
        outline = as_object(loads_or_text(text))
        head = dialect.head(path, outline)
        if _BLOBS in outline:  # It could not be read, and was stored whole.
            whole = self._section(dialect, "schema", [outline], before=None)
            return Sections(head, _NOTHING, _NOTHING, _NOTHING, history=whole, asks_for_cache=False)

        def section(name: _Section, *fields: str | None, before: ContextPiece | None = None) -> Group:
            values = [value for field in fields if field for value in _listed(outline.get(field))]
            return self._section(dialect, name, values, before)

        continues_held = head.previous_response_id or head.conversation_id
        tools = section("tools", *dict.fromkeys([dialect.tools_field, *TOOL_FIELDS]))
        self._maker.offers_tools = bool(tools.count)
        # Short values here are settings, such as verbosity, and no part of the prompt.
        schema_fields = [field for field in SCHEMA_FIELDS if _BLOBS in as_object(outline.get(field))]
        return Sections(
            head=head,
            tools=tools,
            schema=section("schema", *schema_fields),
            system=section("system", *dialect.system_fields),
            history=section("history", dialect.history_field, before=held.last if held and continues_held else None),
            asks_for_cache=has_cache_mark(text),
        )

    def note_reply(self, items: list[Json]) -> None:
        self._reply_items.update((item["id"], item) for item in items if isinstance(item.get("id"), str))

    def reply(self, dialect: Dialect, items: list[Json]) -> Group:
        """A reply, as the history that a provider holds of it."""
        return self._section(dialect, "history", items, before=None)

    def _section(self, dialect: Dialect, section: _Section, values: list[Any], before: ContextPiece | None) -> Group:
        members = []
        for value in values:
            if _BLOBS in as_object(value):
                member = self._of_blobs(dialect, section, value[_BLOBS], before)
            else:
                member = Group(self._pieces(dialect, section, value, before))
            members.append(member)
            before = member.last or before
        return members[0] if len(members) == 1 else Group(members)

    def _of_blobs(self, dialect: Dialect, section: _Section, ids: list[int], before: ContextPiece | None) -> Group:
        unread = {blob_id for blob_id in ids if (dialect.name, section, blob_id) not in self._groups}
        stored = read_blobs(self._connection, unread)
        members = []
        for blob_id in ids:
            groups = self._groups.setdefault((dialect.name, section, blob_id), {})
            place = (reply_at(before), len(before.unanswered) if before else 0)
            if place not in groups:
                if blob_id not in stored:
                    stored |= read_blobs(self._connection, {blob_id})
                groups[place] = self._of_blob(dialect, section, stored[blob_id], before)
            members.append(groups[place])
            before = members[-1].last or before
        return Group(members)

    def _of_blob(
        self, dialect: Dialect, section: _Section, blob: bytes | list[int], before: ContextPiece | None
    ) -> Group:
        if isinstance(blob, list):
            return self._of_blobs(dialect, section, blob, before)
        pieces = self._pieces(dialect, section, loads_or_text(blob), before)
        return Group(pieces, asks_for_cache=has_cache_mark(blob))

    def _pieces(
        self, dialect: Dialect, section: _Section, value: Any, before: ContextPiece | None
    ) -> list[ContextPiece]:
        match section:
            case "tools":
                return [piece for definition in definitions_in(value) for piece in self._maker.of_tool(definition)]
            case "schema":
                return [self._maker.of_other(value if isinstance(value, str) else dumps(value).decode())]
            case "system":
                return self._maker.of_message(dialect.reader.system(value), value, before)
            case "history":
                item = self._resolved(dialect, value)
                return self._maker.of_message(dialect.reader.message(item), item, before)
            case _:
                assert_never(section)

    def _resolved(self, dialect: Dialect, item: Any) -> Any:
        """The item itself, or the item of an earlier reply that it refers to."""
        match dialect.reader.message(item).parts:
            case (Reference(item_id),):
                return self._reply_items.get(item_id, item)
            case _:
                return item


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
