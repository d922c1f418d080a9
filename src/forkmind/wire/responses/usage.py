"""What a Responses response used."""

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass, special_terms
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import Usage


def read_usage(response: Json) -> Usage:
    usage = as_object(response.get("usage"))
    input_details = as_object(usage.get("input_tokens_details"))
    output_details = as_object(usage.get("output_tokens_details"))
    input_tokens = as_count(usage.get("input_tokens"))
    output_tokens = as_count(usage.get("output_tokens"))
    reasoning = as_count(output_details.get("reasoning_tokens"))
    if reasoning and input_tokens is not None and output_tokens is not None:
        # A server may count reasoning beside the answer, which only the total shows.
        beside = (as_count(usage.get("total_tokens")) or 0) - input_tokens - output_tokens
        if beside == reasoning:
            output_tokens += reasoning
    return Usage(
        input=input_tokens,
        output=output_tokens,
        cached=as_count(input_details.get("cached_tokens")),
        cache_write=as_count(input_details.get("cache_write_tokens")),
        reasoning=reasoning,
    )


def read_bill(response: Json) -> Bill:
    """The provider's own tools are not in `usage`, so their calls are counted in the output."""
    usage = as_object(response.get("usage"))
    output = as_objects(response.get("output"))
    item_types = [item.get("type") for item in output]
    model = as_text(response.get("model")) or None
    return Bill(
        shape="responses",
        reported=usage,
        passes=(ModelPass(model=model, tokens=asdict(read_usage(response)), reported=usage),),
        terms=special_terms(service_tier=response.get("service_tier")),
        web_searches=sum(map(_is_web_search, output)),
        file_searches=item_types.count("file_search_call"),
        is_whole="image_generation_call" not in item_types,  # Another model draws, and charges for its own tokens.
    )


def _is_web_search(item: Json) -> bool:
    """Whether the item is a search. Opening a page and looking within one are free."""
    return item.get("type") == "web_search_call" and as_object(item.get("action")).get("type", "search") == "search"
