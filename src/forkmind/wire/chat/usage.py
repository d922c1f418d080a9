"""What a chat response used."""

from forkmind.wire.bills import Bill
from forkmind.wire.jsontext import Json, as_count, as_object, first_object
from forkmind.wire.neutral import Usage


def read_bill(response: Json) -> Bill:
    return Bill()


def read_usage(response: Json) -> Usage:
    # Groq, and some others, report usage elsewhere.
    usage = as_object(
        response.get("usage")
        or as_object(response.get("x_groq")).get("usage")
        or first_object(response.get("choices")).get("usage")
    )
    if not usage:
        return Usage()
    details = as_object(usage.get("prompt_tokens_details"))
    return Usage(
        input=as_count(usage.get("prompt_tokens", usage.get("input_tokens"))),
        output=as_count(usage.get("completion_tokens", usage.get("output_tokens"))),
        cached=as_count(details.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))),
        cache_write=as_count(details.get("cache_write_tokens")),
        reasoning=as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )
