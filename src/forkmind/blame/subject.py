"""The recorded call that is blamed, and the requests that are made from it."""

from dataclasses import dataclass

from msgspec.structs import asdict, replace

from forkmind.blame.options import BlameOptions
from forkmind.capture.call import Call
from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_datetime
from forkmind.history.models import Turn
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, attempt_ref
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.requests import RequestParser
from forkmind.providers.prices import Purchase, cost_of
from forkmind.store.database import Connection
from forkmind.timetravel.edit.destination import Destination
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import Source, prepare
from forkmind.timetravel.histories import editable
from forkmind.wire.bills import Bill, ModelPass
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Usage


@dataclass(frozen=True, kw_only=True, repr=False)
class Probe:
    """A request that is ready to send, any number of times. `node_key` is that of the node that records it."""

    destination: Destination
    call: Call
    node_key: str

    @staticmethod
    def of(destination: Destination, call: Call) -> "Probe":
        parent_id = call.placement.parent.node_id if call.placement.parent else None
        request = RequestParser().parse(call.dialect, call.body, call.path)
        return Probe(destination=destination, call=call, node_key=request.key_under(parent_id))


@dataclass(frozen=True, kw_only=True, repr=False)
class Subject:
    """A recorded call with a complete answer. `edit` says which model and host its probes go to."""

    dispatcher: Dispatcher
    source: Source
    ref: str
    turn: Turn
    edit: Edit

    @staticmethod
    def load(connection: Connection, dispatcher: Dispatcher, located: Located, options: BlameOptions) -> "Subject":
        ref = attempt_ref(connection, located.node.id, located.attempt.id)
        meta, outcome = read_attempt(located.node, located.attempt)
        if outcome.state != "complete":
            raise InputError(f"{ref} has no complete answer, so there is nothing to explain. Name another call.")
        if meta.probe:
            raise InputError(f"{ref} is a probe of an earlier blame. Name a call that a program or a fork made.")
        if meta.dictated:
            raise InputError(f"The answer of {ref} was dictated, and no model wrote it. Name another call.")
        source = Source.load(connection, RequestReader(), located)
        if meta.reconstructed:
            source = source.filled(system=options.system, tools=options.tools)
        return Subject(
            dispatcher=dispatcher,
            source=source,
            ref=ref,
            turn=turn_of(outcome),
            edit=Edit(model=options.model, provider=options.provider, upstream=options.upstream),
        )

    @property
    def attempt_id(self) -> str:
        return self.source.located.attempt.id

    @property
    def model(self) -> str | None:
        return self.edit.model or self.source.head.model

    @property
    def is_greedy(self) -> bool:
        """Whether the request asks for temperature 0."""
        return bool(self.source.dialect.translator.options(self.source.request, []).temperature == 0)

    def probe(self, request: Json | None = None, *, fix: Edit | None = None) -> Probe:
        """Make a probe of the recorded request, or of `request` in its place."""
        source = self.source
        own_copy = editable(source.dialect, source.request if request is None else request)
        edit = replace(fix or Edit(), model=self.edit.model, provider=self.edit.provider, upstream=self.edit.upstream)
        prepared = prepare(self.dispatcher.settings, self.dispatcher.keys, source, own_copy, edit)
        call = prepared.call(source.parent, edit.hint)
        call.labels.probe = self.attempt_id
        if prepared.repeats_its_node(call):
            return Probe(destination=prepared.destination, call=call, node_key=source.located.node.key)
        call.labels.fork_of = source.located.node.id
        return Probe.of(prepared.destination, call)

    def probe_cost(self) -> float | None:
        """What the request costs when the provider has none of it cached, or None if that is unknown."""
        provider = self.probe().destination.provider
        usage = Usage(input=self.turn.input_tokens, output=self.turn.output_tokens)
        model_pass = ModelPass(model=self.model, tokens=asdict(usage), reported={})
        bill = Bill(shape="chat", reported={}, passes=(model_pass,), terms={})
        purchase = Purchase(
            provider=provider.name, upstream=provider.upstream, requested_model=self.model, when=to_datetime(now_us())
        )
        listed = cost_of(bill, purchase, self.dispatcher.settings.prices or {})
        meta = self.source.meta
        if listed is None and self.edit == Edit() and not meta.served_from:
            return meta.cost  # The provider may have stated it.
        return listed
