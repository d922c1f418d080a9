"""What an other call to a provider spent, and whether it brought the final answer to a background call."""

from forkmind.configuration import OwnPrices
from forkmind.history.clock import to_datetime
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.providers.prices import Purchase, cost_of
from forkmind.wire.jsontext import as_object, loads_or_text
from forkmind.wire.neutral import Reply
from forkmind.wire.other_endpoints import POLL, OtherEndpoint, other_endpoint_at


def price_other(call: NewOtherCall, own_prices: OwnPrices) -> None:
    """Fill in the call's model, tokens and cost, or what a poll finishes. Doing so again changes nothing."""
    meta = call.meta
    if meta.kind != "provider" or not meta.has_answer or (meta.status or 0) >= 300:
        return
    endpoint = other_endpoint_at(meta.method, meta.path)
    if endpoint is POLL:
        _note_final_answer(call, own_prices)
    elif endpoint and endpoint.charges != "nothing":
        _note_spending(call, endpoint, own_prices)


def _note_spending(call: NewOtherCall, endpoint: OtherEndpoint, own_prices: OwnPrices) -> None:
    meta = call.meta
    requested_model = endpoint.dialect.head(meta.path, as_object(loads_or_text(call.request))).model
    outcome = meta.outcome(endpoint.dialect, bytes(call.body))
    reply = endpoint.charged_reply(as_object(outcome.response), meta.response_headers)
    meta.model = requested_model or reply.model
    if meta.served_from:
        meta.cost = 0.0
        return
    meta.input_tokens = reply.usage.input
    meta.output_tokens = reply.usage.output
    meta.cached_tokens = reply.usage.cached
    meta.cost = _cost(reply, meta, requested_model, own_prices)


def _note_final_answer(poll: NewOtherCall, own_prices: OwnPrices) -> None:
    """A poll spends nothing itself. The tokens that it reports count once, on the attempt that it completes."""
    meta = poll.meta
    outcome = meta.outcome(POLL.dialect, bytes(poll.body))
    has_failed = outcome.reply.finish_reason == "failed"
    if outcome.state == "complete" or has_failed:
        meta.finishes = outcome.reply.response_id
        meta.finished_cost = _cost(outcome.reply, meta, None, own_prices)


def _cost(reply: Reply, meta: OtherCallMeta, requested_model: str | None, own_prices: OwnPrices) -> float | None:
    if reply.bill is None:
        return None
    when = to_datetime(meta.started_us)
    purchase = Purchase(provider=meta.provider, upstream=meta.upstream, requested_model=requested_model, when=when)
    return cost_of(reply.bill, purchase, own_prices or {})
