"""Reads the attempts of a run, or of one conversation, as steps."""

from collections.abc import Sequence
from typing import NamedTuple

from forkmind.explain.accounting import fill_in_carried
from forkmind.explain.context import ContextPiece, Group, first_difference
from forkmind.explain.pieces import PieceMaker
from forkmind.explain.rates import fitted_rates, listed_rates
from forkmind.explain.requests import SectionReader, Sections
from forkmind.explain.steps import ExplainedStep, Rates, RunContext
from forkmind.history.clock import to_datetime
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, path_to, ref_of
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.offload.policy import window_of
from forkmind.providers.prices import Purchase
from forkmind.settings import Settings
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection
from forkmind.store.listing import attempt_number
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_object, loads_or_text
from forkmind.wire.limits import error_code
from forkmind.wire.neutral import calls_in
from forkmind.wire.prompt_fields import TOOL_FIELDS

_UNRECORDED = "[earlier history, held by the provider]"


def read_run(connection: Connection, run_id: str, settings: Settings) -> RunContext:
    return _read(connection, steps_of(connection, run_id), settings)


def read_conversation(connection: Connection, leaf: Located, settings: Settings) -> RunContext:
    """The calls from a conversation's first down to `leaf`."""
    return _read(connection, [(located.node, located.attempt) for located in path_to(connection, leaf)], settings)


def _read(connection: Connection, calls: Sequence[tuple[NodeRow, AttemptRow]], settings: Settings) -> RunContext:
    """Calls of one run keep their numbers in it. Others are numbered from 1."""
    is_one_run = len({attempt.run_id for _, attempt in calls}) == 1
    reader = _StepReader(connection, settings)
    steps = []
    layouts = {}
    for position, (node, attempt) in enumerate(calls, 1):
        number_in_run = decode_record(attempt.sending, AttemptMeta).step if is_one_run else None
        step = reader.read(number_in_run or position, node, attempt)
        steps.append(step)
        layouts[step] = node.layout
    fill_in_carried(steps)
    documents = DocumentReader()

    def read_request(step: ExplainedStep) -> Json:
        return as_object(loads_or_text(documents.read(connection, layouts[step])))

    return RunContext(steps=steps, pieces=reader.maker.all_pieces(), read_request=read_request)


class _Held(NamedTuple):
    """What a provider may hold of a step, beside its history."""

    system: Group
    reply_items: list[Json]


class _StepReader:
    """Is given a run's attempts in order, and relates each to those before it."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.maker = PieceMaker()
        self._connection = connection
        self._settings = settings
        self._sections = SectionReader(connection, self.maker)
        self._by_attempt: dict[str | None, ExplainedStep] = {}
        self._by_node: dict[str | None, ExplainedStep] = {}
        self._held: dict[ExplainedStep, _Held] = {}
        self._scales: dict[str | None, float] = {}  # The latest of each model, for steps without a count.
        self._listed: dict[tuple[str, str, str | None], Rates] = {}

    def read(self, number: int, node: NodeRow, attempt: AttemptRow) -> ExplainedStep:
        meta, outcome = read_attempt(node, attempt)
        dialect = meta.dialect(dialect_named(node.dialect))
        usage = outcome.reply.usage
        previous = self._by_attempt.get(meta.parent_attempt) or self._by_node.get(node.parent_id)
        same_request = self._by_node.get(node.id)
        self.maker.step = number
        held = None
        if previous:
            self.maker.note_calls(calls_in(previous.reply.parts))
            if dialect.held_fields:
                held = self._sections.reply(previous.dialect, self._held[previous].reply_items)
        sections = self._sections.read(dialect, meta.path, node.layout, held)

        head = sections.head
        if previous and held and (head.previous_response_id or head.conversation_id):
            sections = self._with_held(sections, previous, held)
        lacks_history = bool(head.previous_response_id) and (previous is None or previous.lacks_history)
        if (lacks_history and previous is None) or not _context_of(sections).size:
            sections = self._with_unrecorded(sections, usage.input)
        context = _context_of(sections)

        model = attempt.model or outcome.reply.model
        if usage.input:
            self._scales[model] = usage.input / context.size
        tokens = usage.input or max(1, round(context.size * self._scales.get(model, 1)))
        was_refused = meta.unsent or (outcome.state == "error" and not usage.input and not outcome.reply.parts)
        cost = 0.0 if meta.cost is None and was_refused else meta.cost
        listed = self._listed_rates(meta, outcome.reply.model or model, model)
        step = ExplainedStep(
            number=number,
            ref=ref_of(node.id, attempt_number(self._connection, attempt)),
            node_id=node.id,
            meta=meta,
            dialect=dialect,
            model=model,
            window=window_of(self._settings, meta.provider, meta.upstream, model),
            previous=previous,
            same_request=same_request,
            conversation=_conversation_of(number, previous, same_request),
            tools=sections.tools,
            history=sections.history,
            context=context,
            added=_added(sections.history, previous),
            lacks_history=lacks_history,
            state=outcome.state,
            problem=outcome.problem,
            error_code=error_code(outcome.response),
            reply=outcome.reply,
            tokens=tokens,
            scale=tokens / context.size,
            cost=cost,
            rates=None if cost is None else fitted_rates(listed, usage, tokens, cost),
        )
        self._by_attempt[attempt.id] = self._by_node[node.id] = step
        may_be_held = dialect.held_fields and outcome.state != "error"
        reply_items = dialect.editor.reply_items(as_object(outcome.response)) if may_be_held else []
        self._sections.note_reply(reply_items)
        self._held[step] = _Held(sections.system, reply_items)
        return step

    def _with_held(self, sections: Sections, previous: ExplainedStep, reply: Group) -> Sections:
        """The request with what its provider adds to it from the previous call."""
        inherited = previous.dialect.inherited_fields
        if not sections.tools.count and any(field in inherited for field in TOOL_FIELDS):
            sections = sections._replace(tools=previous.tools)
        if not sections.system.count and previous.dialect.system_field in inherited:
            sections = sections._replace(system=self._held[previous].system)
        return sections._replace(history=Group([previous.history, reply, sections.history]))

    def _with_unrecorded(self, sections: Sections, counted: int | None) -> Sections:
        """The request with one piece for all that the provider counted, and that it does not show."""
        size = max(1, (counted or 0) - _context_of(sections).size)
        return sections._replace(history=Group([self.maker.of_other(_UNRECORDED, size), sections.history]))

    def _listed_rates(self, meta: AttemptMeta, answering: str | None, requested: str | None) -> Rates:
        key = (meta.provider, meta.upstream, answering)
        if key not in self._listed:
            when = to_datetime(meta.started_us)
            purchase = Purchase(provider=meta.provider, upstream=meta.upstream, requested_model=requested, when=when)
            self._listed[key] = listed_rates(answering, purchase, self._settings.prices)
        return self._listed[key]


def _context_of(sections: Sections) -> Group:
    members = [sections.tools, sections.schema, sections.system, sections.history]
    return Group(members, asks_for_cache=sections.asks_for_cache)


def _conversation_of(number: int, previous: ExplainedStep | None, same_request: ExplainedStep | None) -> int:
    if previous:
        return previous.conversation
    is_retry = same_request is not None and same_request.state != "complete"
    return same_request.conversation if same_request and is_retry else number


def _added(history: Group, previous: ExplainedStep | None) -> list[ContextPiece]:
    """What follows the previous history. If that was rewritten, the last reply and what follows it."""
    if previous is None:
        return list(history.pieces())
    difference = first_difference(previous.history, history)
    if difference.old is None:
        return list(history.pieces(skip=difference.shared_count))
    added = []
    has_reached_reply = False
    for piece in history.pieces_from_end():
        is_reply = piece.kind in ("assistant", "reasoning")
        if has_reached_reply and not is_reply:
            break
        has_reached_reply = is_reply
        added.append(piece)
    return added[::-1]
