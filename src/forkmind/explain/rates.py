"""What each kind of token cost in one call."""

from msgspec.structs import asdict

from forkmind.configuration import OwnPrices
from forkmind.explain.steps import Rates
from forkmind.providers.prices import Purchase, cost_of
from forkmind.wire.bills import Bill, ModelPass
from forkmind.wire.neutral import Usage

_SAMPLE_TOKENS = 1000  # Too few for the higher prices of long requests.
# The usual proportions, for a model that is not listed but whose provider states the charge.
_USUAL = Rates(input=1, cache_read=0.1, cache_write=1.25, output=4)


def listed_rates(model: str | None, purchase: Purchase, own_prices: OwnPrices) -> Rates:
    """A model's rates, of which only the proportions matter."""

    def rate_of(usage: Usage) -> float | None:
        model_pass = ModelPass(model=model, tokens=asdict(usage), reported={})
        cost = cost_of(Bill(shape="chat", reported={}, passes=(model_pass,), terms={}), purchase, own_prices)
        return None if cost is None else cost / _SAMPLE_TOKENS

    plain = rate_of(Usage(input=_SAMPLE_TOKENS, output=0))
    cache_read = rate_of(Usage(input=_SAMPLE_TOKENS, cached=_SAMPLE_TOKENS, output=0))
    cache_write = rate_of(Usage(input=_SAMPLE_TOKENS, cache_write=_SAMPLE_TOKENS, output=0))
    output = rate_of(Usage(input=0, output=_SAMPLE_TOKENS))
    if not plain or cache_read is None or cache_write is None or output is None:
        return _USUAL
    return Rates(input=plain, cache_read=cache_read, cache_write=cache_write, output=output)


def cache_counts(usage: Usage, tokens: int) -> tuple[int, int]:
    """How many of a call's input tokens were read from the cache, and how many were written to it."""
    read = min(usage.cached or 0, tokens)
    return read, min(usage.cache_write or 0, tokens - read)


def fitted_rates(listed: Rates, usage: Usage, tokens: int, cost: float) -> Rates:
    """The listed rates, scaled so that the call's tokens come to what it really cost."""
    read, written = cache_counts(usage, tokens)
    at_listed = (
        read * listed.cache_read
        + written * listed.cache_write
        + (tokens - read - written) * listed.input
        + (usage.output or 0) * listed.output
    )
    factor = cost / at_listed if at_listed else 0
    return Rates(
        input=listed.input * factor,
        cache_read=listed.cache_read * factor,
        cache_write=listed.cache_write * factor,
        output=listed.output * factor,
    )
