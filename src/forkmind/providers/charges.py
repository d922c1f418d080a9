"""The charge that a provider states in its response, in US dollars."""

from forkmind.wire.jsontext import Json, as_object

_XAI_TICKS_PER_DOLLAR = 10**10
_TOO_LARGE = 2**63


def stated_charge(usage: Json, seller: str | None) -> float | None:
    """What a usage object says that the call cost. `seller` is the provider's id in the price list."""
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity
        return _amount(cost.get("total_cost")) if seller == "perplexity" else None
    # A bare `cost` could be in any unit, so it counts only from OpenRouter. Behind a gateway, `is_byok` marks that.
    if seller == "openrouter" or "is_byok" in usage:
        return _openrouter_charge(usage)
    ticks = _amount(usage.get("cost_in_usd_ticks"))
    return None if ticks is None else ticks / _XAI_TICKS_PER_DOLLAR


def _openrouter_charge(usage: Json) -> float | None:
    """With the user's own key, `cost` is only OpenRouter's fee, and the model's provider charges the rest."""
    cost = _amount(usage.get("cost"))
    if cost is None or not usage.get("is_byok"):
        return cost
    upstream_cost = _amount(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    return None if upstream_cost is None else cost + upstream_cost


def _amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < _TOO_LARGE:
        return None
    return float(value)
