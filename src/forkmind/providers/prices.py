"""What a call cost, from the price list inside genai-prices. Nothing is fetched; unknown is None."""

from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from forkmind.wire.neutral import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


def load_prices() -> None:
    """Takes a quarter of a second, which is better spent before the first call."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


@lru_cache(maxsize=256)
def _listed(provider: str, upstream: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    for provider_id, url in ((None, upstream), (provider, None)):
        try:
            seller = prices.find_provider(None, provider_id, url)
        except LookupError:
            continue
        found = seller.find_model(model.lower(), all_providers=prices.providers)
        return (seller, found) if found else None
    return None


def context_window(provider: str, upstream: str, model: str) -> int | None:
    listed = _listed(provider, upstream, model)
    return listed[1].context_window if listed else None


def cost_of(usage: Usage, models: tuple[str | None, ...], provider: str, upstream: str, when: datetime) -> float | None:
    """In US dollars, by the first of `models` that is listed."""
    if usage.input is None or usage.output is None:
        return None
    listed = next(filter(None, (_listed(provider, upstream, model) for model in models if model)), None)
    if listed is None:
        return None
    import genai_prices

    seller, model = listed
    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        return float(model.calc_price(counts, seller, genai_request_timestamp=when).total_price)
    except ValueError:  # Counts that contradict each other, such as more cached tokens than input.
        return None
