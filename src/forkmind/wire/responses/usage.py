"""What a Responses response used."""

from forkmind.wire.bills import Bill
from forkmind.wire.jsontext import Json, as_count, as_object
from forkmind.wire.neutral import Usage


def read_bill(response: Json) -> Bill:
    return Bill()


def read_usage(response: Json) -> Usage:
    usage = as_object(response.get("usage"))
    input_details = as_object(usage.get("input_tokens_details"))
    output_details = as_object(usage.get("output_tokens_details"))
    return Usage(
        input=as_count(usage.get("input_tokens")),
        output=as_count(usage.get("output_tokens")),
        cached=as_count(input_details.get("cached_tokens")),
        cache_write=as_count(input_details.get("cache_write_tokens")),
        reasoning=as_count(output_details.get("reasoning_tokens")),
    )
