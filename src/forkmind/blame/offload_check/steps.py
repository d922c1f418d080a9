"""Finds the steps of a run that offloading alters, each with its request in both forms.

A run that was recorded with offloading has both. Any other is played through the planner, which saves no capsule.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from forkmind.blame.options import BlameOptions
from forkmind.blame.subject import Subject
from forkmind.errors import InputError
from forkmind.history.read.refs import locate
from forkmind.history.read.request_reader import Origin, RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, Offloaded, OffloadOptions, decode_record
from forkmind.offload.batches import Policy, Simulation
from forkmind.offload.policy import policy_for
from forkmind.offload.savings import tokens_with_and_without
from forkmind.settings import Settings
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json


@dataclass(frozen=True, kw_only=True, repr=False)
class AlteredStep:
    """An answered step that offloading alters. `offloaded` is None if that form is the one that was recorded."""

    number: int
    node: NodeRow
    attempt: AttemptRow
    meta: AttemptMeta
    offloaded: Json | None
    capsules: list[str]
    tokens_with: int
    tokens_without: int


@dataclass(frozen=True, kw_only=True, repr=False)
class RequestPair:
    """A step's two requests, ready to be made into probes. None stands for the recorded one."""

    subject: Subject
    plain: Json | None
    offloaded: Json | None
    tool_names: list[str]


def altered_steps(
    settings: Settings, connection: Connection, run_id: str, options: OffloadOptions | None
) -> Iterator[AlteredStep]:
    """The steps that these options would alter or, without options, those that were recorded with offloading."""
    reader = RequestReader()
    simulations: dict[Policy, Simulation] = {}
    model_without_window = None
    for position, (node, attempt) in enumerate(steps_of(connection, run_id), 1):
        meta = decode_record(attempt.sending, AttemptMeta)
        if attempt.state != "complete" or meta.dictated or meta.probe:
            continue
        mark = meta.offloaded
        offloaded = None
        if options is not None:
            policy = policy_for(settings, options, meta.provider, meta.upstream, attempt.model)
            if policy is None:
                model_without_window = attempt.model or "the model"
                continue
            simulation = simulations.setdefault(policy, Simulation(policy))
            body = reader.body(connection, node, attempt if meta.offloaded else None)
            shortened = simulation.send(meta.dialect(dialect_named(node.dialect)), reader.shared_request(node, body))
            mark = shortened.mark
            offloaded = shortened.request
        if mark is None:
            continue
        tokens_without = _tokens_without(meta, attempt, mark)
        yield AlteredStep(
            number=meta.step or position,
            node=node,
            attempt=attempt,
            meta=meta,
            offloaded=offloaded,
            capsules=mark.capsules,
            tokens_with=round(tokens_without * (1 - mark.tokens / max(mark.tokens_before, 1))),
            tokens_without=tokens_without,
        )
    if model_without_window and not simulations:
        raise InputError(
            f"The window of {model_without_window} is unknown, so there is no default threshold. Give one in tokens.",
            options=("offload_at",),
        )


def fits_without(settings: Settings, step: AlteredStep) -> bool:
    """Whether the model can take a step's whole request, as far as is known."""
    meta = step.meta
    if meta.offloaded is None:
        return True
    policy = policy_for(settings, OffloadOptions(), meta.provider, meta.upstream, step.attempt.model)
    return policy is None or policy.window is None or step.tokens_without <= policy.window


def _tokens_without(meta: AttemptMeta, attempt: AttemptRow, mark: Offloaded) -> int:
    if meta.offloaded:
        return tokens_with_and_without(meta.offloaded, attempt.input_tokens)[1]
    return attempt.input_tokens or mark.tokens_before


def load_pair(dispatcher: Dispatcher, step: AlteredStep) -> RequestPair:
    reader = RequestReader()
    origin = Origin.of(step.attempt)
    plain = offloaded = None
    with dispatcher.database.read() as connection:
        subject = Subject.load(connection, dispatcher, locate(connection, step.node, step.attempt.id), BlameOptions())
        dialect = subject.source.dialect
        if step.meta.offloaded:
            plain = reader.expand(connection, dialect, reader.request(connection, step.node, step.attempt), origin)
        if step.offloaded is not None:
            offloaded = reader.expand(connection, dialect, step.offloaded, origin)
    tool_names = [tool.name for tool in dialect.reader.tools(subject.source.request)]
    return RequestPair(subject=subject, plain=plain, offloaded=offloaded, tool_names=tool_names)
