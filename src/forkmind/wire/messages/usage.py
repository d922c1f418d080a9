"""What a Anthropic response used."""

from forkmind.wire.bills import Bill
from forkmind.wire.jsontext import Json, as_count, as_object
from forkmind.wire.neutral import Usage


def read_bill(response: Json) -> Bill:
    return Bill()


def read_usage(response: Json) -> Usage:
    """Anthropic's `input_tokens` leaves out what was read from or written to the cache, so that is added."""
    usage = as_object(response.get("usage"))
    uncached = as_count(usage.get("input_tokens"))
    cached = as_count(usage.get("cache_read_input_tokens"))
    written = as_count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input=None if uncached is None else uncached + (cached or 0) + (written or 0),
        output=as_count(usage.get("output_tokens")),
        cached=cached,
        cache_write=written,
        cache_write_1h=as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
    )
