"""What offloading saved in a run: each shortened call, against the same call as its client wrote it.

The other call was never made, so its tokens are estimated, and scaled to the provider's count of the one that was.
It is taken to find in the cache what the conversation's calls find when no batch breaks their prefix.
"""

from dataclasses import dataclass

from msgspec.structs import asdict, replace

from forkmind.history.clock import to_datetime
from forkmind.history.models import Model
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.runs import find_run_by_ref, steps_of
from forkmind.history.records import AttemptMeta, Offloaded, decode_record
from forkmind.providers.prices import Purchase, cost_of
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.bills import Bill, ModelPass
from forkmind.wire.neutral import Usage

_WHOLE_HIT = 0.9  # Providers cache in blocks, so the last few tokens of a prefix may miss.


class OffloadSavings(Model, frozen=True, kw_only=True):
    """Estimates of what offloading saved in a run. `calls` counts the shortened calls that a provider answered.

    `cost_saved` is in US dollars, with cache reads and writes. It is negative if offloading cost more, and null if no
    price is known. It leaves out the `unpriced` calls.
    """

    calls: int
    batches: int
    capsules: list[str]
    tokens_saved: int
    peak_tokens: int
    peak_tokens_without: int
    cost_saved: float | None
    unpriced: int


@dataclass(frozen=True, kw_only=True)
class _SentCall:
    """What a call leaves in the provider's cache, for the call that continues it."""

    tokens: int
    tokens_without: int
    capsules: list[str]
    hit_share: float | None  # How much of its parent's request the last call that made no batch read from the cache.


def offload_savings(settings: Settings, database: Database, run: str) -> OffloadSavings | None:
    """What offloading saved in a run, or None if it shortened no call that a provider answered."""
    with database.read() as connection:
        steps = steps_of(connection, find_run_by_ref(connection, run).id)
    sent: dict[str | None, _SentCall] = {}
    capsules: dict[str, None] = {}
    costs_saved: list[float | None] = []
    for node, row in steps:
        meta = decode_record(row.sending, AttemptMeta)
        if row.state == "error" or meta.served_from or meta.dictated:
            continue
        parent = sent.get(meta.parent_attempt)
        call = sent[meta.id] = _sent_call(meta.offloaded, row.input_tokens, row.cached_tokens, parent)
        if meta.offloaded is None:
            continue
        capsules |= dict.fromkeys(call.capsules)
        reply = read_attempt(node, row)[1].reply
        terms = reply.bill.terms if reply.bill else {}
        usage_without = _usage_without(reply.usage, call, parent)
        cost = cost_of_usage(settings, meta, row.model, reply.usage, terms)
        cost_without = cost_of_usage(settings, meta, row.model, usage_without, terms)
        if meta.cost is None or cost is None or cost_without is None:
            costs_saved.append(None)
        else:
            costs_saved.append(cost_without - cost)

    if not costs_saved:
        return None
    known = [saved for saved in costs_saved if saved is not None]
    return OffloadSavings(
        calls=len(costs_saved),
        batches=len(capsules),
        capsules=list(capsules),
        tokens_saved=sum(call.tokens_without - call.tokens for call in sent.values()),
        peak_tokens=max(call.tokens for call in sent.values()),
        peak_tokens_without=max(call.tokens_without for call in sent.values()),
        cost_saved=round(sum(known), 8) if known else None,
        unpriced=len(costs_saved) - len(known),
    )


def cost_of_usage(
    settings: Settings, meta: AttemptMeta, model: str | None, usage: Usage, terms: dict[str, str]
) -> float | None:
    """What these tokens would have cost where and when the attempt was made, or None if that is unknown."""
    model_pass = ModelPass(model=model, tokens=asdict(usage), reported={})
    bill = Bill(shape="chat", reported={}, passes=(model_pass,), terms=terms)
    purchase = Purchase(
        provider=meta.provider, upstream=meta.upstream, requested_model=model, when=to_datetime(meta.started_us)
    )
    return cost_of(bill, purchase, settings.prices or {})


def tokens_with_and_without(mark: Offloaded, counted: int | None) -> tuple[int, int]:
    """A shortened call's input tokens, and those of the whole request. `counted` is the provider's count."""
    estimated = max(mark.tokens_before - mark.tokens, 1)
    tokens = counted or estimated
    return tokens, round(mark.tokens_before * tokens / estimated)


def _sent_call(mark: Offloaded | None, counted: int | None, cached: int | None, parent: _SentCall | None) -> _SentCall:
    tokens, tokens_without = tokens_with_and_without(mark, counted) if mark else (counted or 0, counted or 0)
    capsules = mark.capsules if mark else []
    hit_share = parent.hit_share if parent else None
    if parent and parent.tokens and capsules == parent.capsules:
        hit_share = min((cached or 0) / parent.tokens, 1)
    return _SentCall(tokens=tokens, tokens_without=tokens_without, capsules=capsules, hit_share=hit_share)


def _usage_without(usage: Usage, call: _SentCall, parent: _SentCall | None) -> Usage:
    """What the provider would have reported for the whole request."""
    if usage.input is None:
        return usage
    cached = usage.cached or 0
    hit_share = call.hit_share
    if hit_share is None:  # Nothing shows yet how this conversation is cached. The guess that flatters least:
        hit_share = 1 if cached or usage.cache_write else 0
    elif hit_share >= _WHOLE_HIT:
        hit_share = 1

    removed = call.tokens_without - call.tokens
    if parent is None or parent.capsules == call.capsules:
        cached_without = cached + round(removed * hit_share)
    else:  # A batch broke the prefix, which would otherwise have been read.
        cached_without = max(cached, round(parent.tokens_without * hit_share))
    cached_without = min(cached_without, call.tokens_without)

    # The same share of what was not read is written.
    uncached = usage.input - cached
    scale = (call.tokens_without - cached_without) / uncached if uncached > 0 else 0
    return replace(
        usage,
        input=call.tokens_without,
        cached=cached_without,
        cache_write=int((usage.cache_write or 0) * scale),
        cache_write_1h=int((usage.cache_write_1h or 0) * scale),
    )
