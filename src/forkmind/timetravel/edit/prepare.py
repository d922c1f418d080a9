"""From a recorded attempt and an edit to a call that is ready to send.

`load_edited` reads the request and changes its messages. `prepare` chooses where it goes, and has it rewritten.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any

import msgspec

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
from forkmind.timetravel.edit.gaps import add_required_limit, gap_notes, still_lacking
from forkmind.timetravel.edit.rewrite import HistorySource, RequestRewriter
from forkmind.timetravel.edit.rules.fitting import ModelRules
from forkmind.timetravel.edit.rules.refusals import INVALID_REQUEST_STATUSES
from forkmind.timetravel.histories import editable, same_request
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Head
from forkmind.wire.translation import translate

_CONVERSATION_NOTE = "The conversation was rebuilt from its recorded calls; items added to it in other ways are absent."


@dataclass(kw_only=True, repr=False)
class Source:
    """A recorded attempt, with a request that stands on its own."""

    located: Located
    meta: AttemptMeta
    dialect: Dialect
    body: bytes
    recorded: Json  # The request as it was sent.
    request: Json  # The same, with any history that the provider held written out. Nothing may change it.

    @staticmethod
    def load(connection: Connection, reader: RequestReader, located: Located, instead: Json | None = None) -> "Source":
        """Read an attempt. `instead` takes the place of a request whose history may be missing."""
        dialect = dialect_named(located.node.dialect)
        body = reader.body(connection, located.node)
        recorded = reader.shared_request(located.node, body)
        unexpanded = recorded if instead is None else instead
        request = reader.expand(connection, dialect, unexpanded, Origin.of(located.attempt))
        return Source(
            located=located,
            meta=decode_record(located.attempt.sending, AttemptMeta),
            dialect=dialect,
            body=body,
            recorded=recorded,
            request=request,
        )

    def filled(self, *, system: str | None, tools: list[Json] | None, model: str | None = None) -> "Source":
        """The attempt as if its request had had this system prompt and these tools, and this model if it lacks one."""
        edit = Edit(system=system, tools=tools, model=model if self.lacks("model") else None)
        if edit == Edit():
            return self
        request = editable(self.dialect, self.request)
        edit_settings(self.dialect, request, edit)
        mark = self.meta.reconstructed and still_lacking(self.meta.reconstructed, edit)
        path = self.dialect.paths.with_model(self.meta.path, edit.model) if edit.model else self.meta.path
        return replace(self, request=request, meta=msgspec.structs.replace(self.meta, path=path, reconstructed=mark))

    def lacks(self, part: str) -> bool:
        """Whether the call was reconstructed without this part, such as `tools`."""
        return self.meta.reconstructed is not None and part in self.meta.reconstructed.lacks

    @property
    def head(self) -> Head:
        """What the recorded call said apart from its messages."""
        return self.dialect.head(self.meta.path, self.request)

    @property
    def parent(self) -> Parent:
        """The parent of a fork of this attempt."""
        return Parent(self.located.node.parent_id, self.meta.parent_attempt, "origin")

    @property
    def route(self) -> AttemptMeta:
        """The attempt that says where the node's upstream is. An earlier fork to another provider does not move it."""
        if _went_as_client_chose(self.meta):
            return self.meta
        metas = [decode_record(row.sending, AttemptMeta) for row in self.located.attempts]
        metas = [meta for meta in metas if meta.aside == self.meta.aside] or metas
        sent_by_client = [meta for meta in metas if _went_as_client_chose(meta) and not meta.unsent]
        return sent_by_client[-1] if sent_by_client else metas[0]

    @property
    def is_self_contained(self) -> bool:
        """Whether the recorded bytes say all that `request` does. A bare string may have become a message."""
        if same_request(self.request, self.recorded):
            return True
        field = self.dialect.history_field
        with_one_message = {**self.recorded, field: [{"role": "user", "content": self.recorded.get(field)}]}
        return same_request(self.request, with_one_message)


def _went_as_client_chose(meta: AttemptMeta) -> bool:
    """False for a fork, a replay, and an answer that was served from a recording or dictated."""
    return meta.parent_rule != "origin" and not meta.served_from and not meta.dictated


@dataclass(kw_only=True, repr=False)
class PreparedRequest:
    """An edited request, with where it came from and where it goes. `call` finishes it."""

    source: Source
    destination: Destination
    request: Json
    rewriter: RequestRewriter

    @property
    def notes(self) -> list[str]:
        return self.rewriter.notes

    @property
    def history(self) -> list[Any]:
        items: list[Any] = self.request[self.destination.dialect.history_field]
        return items

    def copy(self) -> "PreparedRequest":
        """A copy with its own notes, fields and list of history items."""
        rewriter = replace(self.rewriter, notes=list(self.notes))
        return replace(self, request=editable(self.destination.dialect, self.request), rewriter=rewriter)

    def call(self, parent: Parent, hint: str | None) -> Call:
        """The call to send. If nothing changed it has the recorded bytes, and so is another attempt of its node."""
        request = self.request
        notes = list(self.notes)
        if hint or self.destination.foreign or not same_request(request, self.source.request):
            request = self.rewriter.finish(request, hint, notes, accepted=self._accepted_request)
        is_unchanged = same_request(request, self.source.request) and self.source.is_self_contained
        body = self.source.body if is_unchanged else dumps(request)
        call = self.destination.call(body, parent, notes)
        node = self.source.located.node
        call.placement.made_from = NodeIdentity(node.id, node.key)
        call.labels.source_attempt = self.source.located.attempt.id
        return call

    @property
    def _accepted_request(self) -> Json | None:
        """The recorded request, unless it was refused, or went to another provider or in another dialect."""
        source = self.source
        has_moved = self.destination.foreign or self.destination.dialect is not source.dialect
        was_refused = source.meta.status in INVALID_REQUEST_STATUSES
        return None if has_moved or was_refused else source.request

    def repeats_its_node(self, call: Call) -> bool:
        """Whether the call is another attempt of the source's node, rather than a new node."""
        source = self.source
        parent = call.placement.parent
        same_parent = parent is not None and parent.node_id == source.located.node.parent_id
        same_path = call.dialect.paths.identity(call.path) == source.dialect.paths.identity(source.meta.path)
        return same_parent and same_path and call.body == source.body


def prepare(settings: Settings, keys: Keys, source: Source, request: Json, edit: Edit) -> PreparedRequest:
    """Make a request ready for its destination. It is a copy of the source's, perhaps edited, and is consumed."""
    head = source.dialect.head(source.meta.path, request)
    destination = destination_for(settings, keys, source.route, source.dialect, edit, head=head)
    dialect = destination.dialect
    notes = gap_notes(source.meta.reconstructed, edit)

    is_translated = dialect is not source.dialect
    if is_translated:
        has_limit = source.dialect.options(source.meta.path, request, []).max_tokens is not None
        request, lost = translate(request, source.dialect, dialect, path=source.meta.path)
        if not has_limit:
            request = ModelRules(dialect, destination.provider, edit.model or head.model).with_default_limit(request)
        if lost:
            notes.append(f"Not carried into the {dialect.name} dialect: {', '.join(lost)}.")
    elif source.meta.reconstructed:
        add_required_limit(request, dialect, ModelRules(dialect, destination.provider, edit.model or head.model))

    rewriter = RequestRewriter(
        dialect=dialect,
        provider=destination.provider,
        path=destination.path,
        edit=edit,
        notes=notes,
        typed_fields=_typed_fields(source, edit),
    )
    history_source = HistorySource(
        request=None if is_translated else source.request, model=source.head.model, foreign=destination.foreign
    )
    rewriter.rewrite(request, history_source, recorded=source.recorded, note_reasoning=True)

    if source.dialect.reader.head(source.recorded).conversation_id:
        notes.append(_CONVERSATION_NOTE)
    return PreparedRequest(source=source, destination=destination, request=request, rewriter=rewriter)


def _typed_fields(source: Source, edit: Edit) -> tuple[str, ...]:
    """The fields to which a whole new request gives another value than the recorded one."""
    typed = edit.request or {}
    return tuple(name for name, value in typed.items() if name.isidentifier() and source.request.get(name) != value)


def editable_request(database: Database, ref: str) -> Json:
    """A node's request, standing on its own, for the user to change and give back as `Edit.request`."""
    with database.read() as connection:
        return Source.load(connection, RequestReader(), resolve(connection, ref)).request


def load_edited(connection: Connection, reader: RequestReader, located: Located, edit: Edit) -> tuple[Source, Json]:
    """The source, and a copy of its request with the edit's changes to the history."""
    try:
        source = Source.load(connection, reader, located)
    except MissingHistoryError:
        if edit.request is None:
            raise
        source = Source.load(connection, reader, located, edit.request)
    request = source.request
    if edit.request is not None:
        if not source.dialect.history(edit.request):
            raise InputError(f"The new request has no `{source.dialect.history_field}`. Start from the node's own.")
        request = reader.expand(connection, source.dialect, edit.request, Origin.of(located.attempt))
    request = copy.deepcopy(request)
    edit_history(source.dialect, request, edit)
    return source, request
