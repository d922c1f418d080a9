"""From a recorded attempt and an edit to a call that is ready to send."""

import copy
from dataclasses import dataclass, field
from typing import Any

from forkmind.capture.call import Call, NodeIdentity
from forkmind.errors import InputError
from forkmind.history.read.refs import Located, resolve
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.history.write.lineage import Parent
from forkmind.providers.keys import Keys
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database
from forkmind.timetravel.edit.destination import Destination, destination_for
from forkmind.timetravel.edit.edits import Edit, edit_history, edit_settings
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.translation import translate


@dataclass(repr=False)
class Source:
    """A recorded attempt, with a request that stands on its own."""

    found: Located
    meta: AttemptMeta
    dialect: Dialect
    body: bytes
    recorded: Json  # As it was sent.
    request: Json  # Expanded. Treated as read-only.

    @staticmethod
    def load(connection: Connection, expander: RequestReader, found: Located, instead: Json | None = None) -> "Source":
        """`instead` stands in for a request whose history may be missing."""
        dialect = dialect_named(found.node.dialect)
        recorded = expander.request(connection, found.node)
        request = expander.expand(
            connection, dialect, recorded if instead is None else instead, Origin.of(found.attempt)
        )
        meta, body = decode_record(found.attempt.sending, AttemptMeta), expander.body(connection, found.node)
        return Source(found, meta, dialect, body, recorded, request)

    @property
    def parent(self) -> Parent:
        return Parent(self.found.node.parent_id, self.meta.parent_attempt, "origin")

    @property
    def route(self) -> AttemptMeta:
        """Says where the node's upstream is. An earlier fork to another provider does not move it."""
        if self.meta.parent_rule != "origin" and not self.meta.served_from:
            return self.meta
        metas = [decode_record(row.sending, AttemptMeta) for row in self.found.attempts]
        own = [one for one in metas if one.parent_rule != "origin" and not (one.served_from or one.unsent)]
        return own[-1] if own else metas[0]


@dataclass(repr=False)
class PreparedRequest:
    source: Source
    destination: Destination
    request: Json
    notes: list[str] = field(default_factory=list)

    @property
    def history(self) -> list[Any]:
        items: list[Any] = self.request[self.destination.dialect.history_field]
        return items

    def call(self, parent: Parent, hint: str | None) -> Call:
        """Keeps the recorded bytes when nothing changed, so that the call is another attempt of its node."""
        to, source, request = self.destination, self.source, self.request
        if hint:
            request = copy.deepcopy(request)
            to.dialect.editor.add_hint(request, hint)
        self_contained = _same(source.request, source.recorded) or _only_listed(source)
        body = source.body if self_contained and _same(request, source.request) else dumps(request)
        node = source.found.node
        call = to.call(body, parent, self.notes)
        call.placement.made_from = NodeIdentity(node.id, node.key)
        return call

    def repeats_its_node(self, call: Call) -> bool:
        parent = call.placement.parent
        same_parent = parent is not None and parent.node_id == self.source.found.node.parent_id
        return same_parent and call.body == self.source.body


def _same(one: Any, other: Any) -> bool:
    return dumps(one) == dumps(other)


def _only_listed(source: Source) -> bool:
    """Expansion did no more than turn a bare string into a message."""
    field, recorded = source.dialect.history_field, source.recorded
    as_list = {**recorded, field: [{"role": "user", "content": recorded.get(field)}]}
    return _same(source.request, as_list)


def first_change(dialect: Dialect, before: Json, after: Json) -> int:
    """The index of the first message that follows different text. What a model reads first is its tools."""
    if any(before.get(name) != after.get(name) for name in ("tools", dialect.system_field or "tools")):
        return 0
    pairs = zip(dialect.history(before), dialect.history(after), strict=False)
    differing = (
        at
        for at, (old, new) in enumerate(pairs)
        if old != new and without_cache_markers([old]) != without_cache_markers([new])
    )
    return next(differing, len(dialect.history(after)))


def drop_stale_reasoning(dialect: Dialect, before: Json, request: Json, foreign: bool) -> int:
    items = request[dialect.history_field]
    if foreign or request.get("model") != before.get("model"):
        return dialect.editor.drop_signed_reasoning(items)
    return dialect.editor.drop_bound_reasoning(items, first_change(dialect, before, request))


def draft(settings: Settings, keys: Keys, source: Source, request: Json, edit: Edit) -> PreparedRequest:
    """`request` is the source's, perhaps with its history changed. It is consumed."""
    to, notes = destination_for(settings, keys, source.route, source.dialect, edit), []
    if to.dialect is not source.dialect:
        request, lost = translate(request, source.dialect, to.dialect)
        notes += [f"Not carried into the {to.dialect.name} dialect: {', '.join(lost)}."] if lost else []
    edit_settings(to.dialect, request, edit)
    if to.dialect is source.dialect and drop_stale_reasoning(to.dialect, source.request, request, to.foreign):
        notes.append("Earlier reasoning was left out, because the provider would refuse it after this edit.")
    if to.foreign or not _same(request, source.recorded):
        to.dialect.editor.fit(request, to.provider.parts.hostname or "", to.foreign)
    if source.dialect.reader.head(source.recorded).conversation_id:
        notes.append(
            "The conversation was rebuilt from its recorded calls; items added to it in other ways are absent."
        )
    return PreparedRequest(source, to, request, notes)


def editable_request(database: Database, ref: str) -> Json:
    with database.read() as connection:
        return Source.load(connection, RequestReader(), resolve(connection, ref)).request


def load_edited(connection: Connection, expander: RequestReader, found: Located, edit: Edit) -> tuple[Source, Json]:
    """The source, and a copy of its request with the edit's changes to the history."""
    try:
        source = Source.load(connection, expander, found)
    except MissingHistoryError:
        if edit.request is None:
            raise
        source = Source.load(connection, expander, found, edit.request)
    request = source.request
    if edit.request is not None:
        if not source.dialect.history(edit.request):
            raise InputError(f"The new request has no `{source.dialect.history_field}`. Start from the node's own.")
        request = expander.expand(connection, source.dialect, edit.request, Origin.of(found.attempt))
    request = copy.deepcopy(request)
    edit_history(source.dialect, request, edit)
    return source, request
