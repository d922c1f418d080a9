"""Example prices for the demo's scripted models, as a user would give them under `[prices]`. They are made up."""

from forkmind.configuration import OwnPrices, PriceConfig
from forkmind.providers import cleanup_model, mock

EXAMPLE_PRICES: OwnPrices = {
    mock.MODEL: PriceConfig(input=1, output=5, cache_read=0.1, provider="mock"),
    cleanup_model.MODEL: PriceConfig(input=3, output=15, cache_read=0.3),
    "mock-coder": PriceConfig(input=3, output=15, cache_read=0.3),
    "mock-architect": PriceConfig(input=3, output=15, cache_read=0.3),
    "mock-reviewer": PriceConfig(input=5, output=25, cache_read=0.5),
}
