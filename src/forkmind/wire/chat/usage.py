"""What a chat response used."""

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass, special_terms
from forkmind.wire.jsontext import Json, as_count, as_object, as_text, first_object
from forkmind.wire.neutral import Usage


def read_usage(response: Json) -> Usage:
    return _tokens(_reported(response))


def read_bill(response: Json) -> Bill:
    usage = _reported(response)
    model = as_text(response.get("model"))
    # OpenAI's search models charge for a search on every call, and their usage does not show it.
    always_searches = "-search-preview" in model or "-search-api" in model
    return Bill(
        shape="chat",
        reported=usage,
        passes=(ModelPass(model=model or None, tokens=asdict(_tokens(usage)), reported=usage),),
        terms=special_terms(service_tier=response.get("service_tier")),
        web_searches=1 if always_searches else 0,
    )


def _reported(response: Json) -> Json:
    """The usage object. Groq, and some others, put it elsewhere."""
    return as_object(
        response.get("usage")
        or as_object(response.get("x_groq")).get("usage")
        or first_object(response.get("choices")).get("usage")
    )


def _tokens(usage: Json) -> Usage:
    if not usage:
        return Usage()
    input_tokens = as_count(usage.get("prompt_tokens", usage.get("input_tokens")))
    output_tokens = as_count(usage.get("completion_tokens", usage.get("output_tokens")))
    reasoning = as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens"))
    if input_tokens is not None and output_tokens is not None:
        # xAI and Gemini count reasoning beside the answer, which only the total shows.
        beside = (as_count(usage.get("total_tokens")) or 0) - input_tokens - output_tokens
        if beside > 0:
            output_tokens += beside
            reasoning = reasoning or beside
    details = as_object(usage.get("prompt_tokens_details"))
    return Usage(
        input=input_tokens,
        output=output_tokens,
        cached=as_count(details.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))),
        cache_write=as_count(details.get("cache_write_tokens")),
        reasoning=reasoning,
    )
