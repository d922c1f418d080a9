"""What a call cost: the provider's stated charge, else the user's own price, else the list inside genai-prices.

Nothing is fetched. A call that cannot be priced whole has the cost None, never a part of its cost.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from forkmind.configuration import OwnPrices, PriceConfig
from forkmind.providers.charges import stated_charge
from forkmind.wire.bills import Bill, ModelPass

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# For each shape of usage, what genai-prices may call a seller's reader of it.
_FLAVORS = {
    "chat": ("chat", "default"),
    "responses": ("responses", "default"),
    "messages": ("anthropic", "default"),
    "gemini": ("default",),
    "bedrock": ("default",),
}
_USAGE_FIELDS = {"gemini": "usageMetadata"}  # Where that reader looks for the usage, if not in `usage`.

# How the names of these units, and of their rates, begin.
_OPTIONAL_UNITS = ("cache_", "web_searches", "storage_searches")

# What may differ between two names of one model: a path before it, and a version after it.
_PATH_OR_VERSION = re.compile(r"^.*/|[-@:](latest|\d{4}-\d\d-\d\d|\d{8}|\d{4})$")


@dataclass(frozen=True, kw_only=True)
class Purchase:
    """Where and when a call was made, and which model it asked for."""

    provider: str
    upstream: str
    requested_model: str | None
    when: datetime


class _Listing(NamedTuple):
    """A model's entry in the price list."""

    seller: "Provider"
    model: "ModelInfo"


def load_prices() -> None:
    """Load the price list now. That takes a quarter of a second, which is better spent before the first call."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def context_window(provider: str, upstream: str, model: str) -> int | None:
    """How many tokens the model takes in, if it is listed."""
    listing = _find_listing(provider, upstream, model)
    return listing.model.context_window if listing else None


def cost_of(bill: Bill, purchase: Purchase, own_prices: OwnPrices) -> float | None:
    """The cost in US dollars."""
    seller = _find_seller(purchase.provider, purchase.upstream)
    charge = stated_charge(bill.reported, seller.id if seller else None)
    if charge is not None:
        return charge
    if not bill.is_whole:
        return None
    total = Decimal(0)
    for model_pass in bill.passes:
        cost = _cost_of_pass(model_pass, bill, purchase, own_prices)
        if cost is None:
            return None
        total += cost
    return float(total)


def _cost_of_pass(model_pass: ModelPass, bill: Bill, purchase: Purchase, own_prices: OwnPrices) -> Decimal | None:
    names = _names_of(model_pass.model, purchase.requested_model)
    for name in names:
        own_price = own_prices.get(name)
        if own_price and own_price.provider in (None, purchase.provider):
            return _at_own_price(model_pass, bill, own_price)
    for name in names:
        if listing := _find_listing(purchase.provider, purchase.upstream, name):
            return _at_list_price(model_pass, bill, listing, purchase.when)
    return None


def _names_of(answering: str | None, requested: str | None) -> list[str]:
    """The names under which to look up the model that answered. The requested one may be another model's."""
    if not answering:
        return [requested] if requested else []
    if requested and requested != answering and _bare_name(requested) == _bare_name(answering):
        return [answering, requested]
    return [answering]


def _bare_name(model: str) -> str:
    return _PATH_OR_VERSION.sub("", model.lower())


@lru_cache(maxsize=256)
def _find_seller(provider: str, upstream: str) -> "Provider | None":
    """The seller at the upstream's host, or the named provider if that host is unknown."""
    from genai_prices.data_snapshot import get_snapshot

    for provider_id, url in ((None, upstream), (provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider(None, provider_id, url)
    return None


@lru_cache(maxsize=256)
def _find_listing(provider: str, upstream: str, model: str) -> _Listing | None:
    from genai_prices.data_snapshot import get_snapshot

    seller = _find_seller(provider, upstream)
    if seller is None:
        return None
    model_info = seller.find_model(model.lower(), all_providers=get_snapshot().providers)
    return _Listing(seller, model_info) if model_info else None


def _at_own_price(model_pass: ModelPass, bill: Bill, price: PriceConfig) -> Decimal | None:
    from genai_prices.types import ModelPrice

    dollars = {
        "input_mtok": price.input,
        "output_mtok": price.output,
        "cache_read_mtok": price.cache_read,
        "cache_write_mtok": price.cache_write,
        "web_searches_kcount": price.web_searches,
    }
    if not any(dollars.values()):  # A free model needs no counts, and local servers often send none.
        return Decimal(0)
    rates = ModelPrice(**{name: Decimal(str(rate)) for name, rate in dollars.items() if rate is not None})
    return _at_rates(rates, _counts(model_pass, bill, seller=None))


def _at_list_price(model_pass: ModelPass, bill: Bill, listing: _Listing, when: datetime) -> Decimal | None:
    if not all(_lists_term(listing, name, value, when) for name, value in bill.terms.items()):
        return None
    rates = listing.model.get_prices(when, bill.terms)
    counts = _counts(model_pass, bill, listing.seller)
    if counts and _lacks_audio_rate(rates, counts, listing.seller):
        return None
    return _at_rates(rates, counts)


def _lists_term(listing: _Listing, name: str, value: str, when: datetime) -> bool:
    """Whether the list has rates for this tier, speed or region. Without them it would give the ordinary ones."""
    # A reseller's entry may be borrowed from the model's maker, whose tiers are not the reseller's.
    if not any(model is listing.model for model in listing.seller.models):
        return False
    return any(
        variant.when.get(name) == value and (variant.constraint is None or variant.constraint.active(when))
        for variant in listing.model.price_variants or ()
    )


def _lacks_audio_rate(rates: "ModelPrice", counts: dict[str, Any], seller: "Provider") -> bool:
    """Whether audio would be priced as text, which is many times cheaper. Some Gemini models do hear at that rate."""
    if counts.get("output_audio_tokens") and rates.output_audio_mtok is None:
        return True
    return bool(counts.get("input_audio_tokens")) and rates.input_audio_mtok is None and seller.id != "google"


def _counts(model_pass: ModelPass, bill: Bill, seller: "Provider | None") -> dict[str, Any] | None:
    """What a pass used, in genai-prices' units. Its reading of the usage comes first, and ours fills the gaps."""
    tokens = model_pass.tokens
    input_tokens, output_tokens = tokens["input"], tokens["output"]
    if input_tokens is None or output_tokens is None:
        return None
    if input_tokens == output_tokens == 0:  # Some servers write zeros where they have not counted.
        return None
    ours = {
        "cache_read_tokens": tokens["cached"],
        "cache_write_tokens": tokens["cache_write"],
        "cache_write_1h_tokens": tokens["cache_write_1h"],
    }
    counts = ours | _sellers_reading(model_pass, bill, seller)
    # Either reading may leave tokens out of a sum, such as reasoning that is counted beside the answer.
    counts["input_tokens"] = max(input_tokens, counts.get("input_tokens") or 0)
    counts["output_tokens"] = max(output_tokens, counts.get("output_tokens") or 0)
    if model_pass is bill.passes[0]:
        counts["web_searches"] = counts.get("web_searches") or bill.web_searches
        counts["storage_searches"] = bill.file_searches
    return {unit: count for unit, count in counts.items() if count}


def _sellers_reading(model_pass: ModelPass, bill: Bill, seller: "Provider | None") -> dict[str, Any]:
    """The usage as genai-prices reads this seller's. Empty if it has no reader that fits."""
    if seller is None:
        return {}
    response = {_USAGE_FIELDS.get(bill.shape, "usage"): model_pass.reported}
    for flavor in _FLAVORS[bill.shape]:
        with suppress(ValueError):
            _, usage = seller.extract_usage(response, api_flavor=flavor)
            return vars(usage)
    return {}


def _at_rates(rates: "ModelPrice", counts: dict[str, Any] | None) -> Decimal | None:
    import genai_prices

    if counts is None:
        return None
    # genai-prices takes a unit with no rate to be free.
    if "web_searches" in counts and rates.web_searches_kcount is None:
        return None
    if "storage_searches" in counts and rates.storage_searches_kcount is None:
        return None
    try:
        return _rates_in_use(rates, counts).calc_price(genai_prices.Usage(**counts))["total_price"]
    except ValueError:  # Counts that contradict each other, such as more cached tokens than input.
        return None


def _rates_in_use(rates: "ModelPrice", counts: dict[str, Any]) -> "ModelPrice":
    """The rates without those for caching and searches, where the call had none. Each rate takes time to apply."""
    from genai_prices.types import ModelPrice

    unused = tuple(kind for kind in _OPTIONAL_UNITS if not any(unit.startswith(kind) for unit in counts))
    return ModelPrice(**{name: rate for name, rate in vars(rates).items() if not name.startswith(unused)})
