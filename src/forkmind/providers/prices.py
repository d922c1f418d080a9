"""What a call cost, from the price list inside genai-prices. Nothing is fetched; unknown is None."""

from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from forkmind.wire.neutral import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


class _Listing(NamedTuple):
    """A model's entry in the price list."""

    seller: "Provider"
    model: "ModelInfo"


def load_prices() -> None:
    """Load the price list now. That takes a quarter of a second, which is better spent before the first call."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


@lru_cache(maxsize=256)
def _find_listing(provider: str, upstream: str, model: str) -> _Listing | None:
    """The model as the upstream's host sells it, or as the named provider does if that host is unknown."""
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    for provider_id, url in ((None, upstream), (provider, None)):
        try:
            seller = prices.find_provider(None, provider_id, url)
        except LookupError:
            continue
        model_info = seller.find_model(model.lower(), all_providers=prices.providers)
        return _Listing(seller, model_info) if model_info else None
    return None


def context_window(provider: str, upstream: str, model: str) -> int | None:
    """How many tokens the model takes in, if it is listed."""
    listing = _find_listing(provider, upstream, model)
    return listing.model.context_window if listing else None


def cost_of(usage: Usage, models: tuple[str | None, ...], provider: str, upstream: str, when: datetime) -> float | None:
    """The cost in US dollars, at the price of the first of `models` that is listed."""
    if usage.input is None or usage.output is None:
        return None
    for model in filter(None, models):
        if listing := _find_listing(provider, upstream, model):
            return _price(usage, listing, when)
    return None


def _price(usage: Usage, listing: _Listing, when: datetime) -> float | None:
    import genai_prices

    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        return float(listing.model.calc_price(counts, listing.seller, genai_request_timestamp=when).total_price)
    except ValueError:  # Counts that contradict each other, such as more cached tokens than input.
        return None
