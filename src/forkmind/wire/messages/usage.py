"""What an Anthropic response used.

The top-level counts cover only the model that answered. `iterations` also lists the passes that are charged beside
those: a compaction, an advisor, and a model that declined before another took over.
"""

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass, special_terms
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import Usage

_ANSWERING = ("message", "fallback_message")


def read_usage(response: Json) -> Usage:
    """The tokens of the model that answered, with its compactions. Other models' tokens count only in the cost."""
    usage = as_object(response.get("usage"))
    iterations = as_objects(usage.get("iterations"))
    compactions = _of_type(iterations, "compaction")
    if not compactions:
        return _tokens(usage)
    counts = [_tokens(counted) for counted in (*_answering(usage, iterations), *compactions)]
    return Usage(
        input=_total([tokens.input for tokens in counts]),
        output=_total([tokens.output for tokens in counts]),
        cached=_total([tokens.cached for tokens in counts]),
        cache_write=_total([tokens.cache_write for tokens in counts]),
        cache_write_1h=_total([tokens.cache_write_1h for tokens in counts]),
    )


def read_bill(response: Json) -> Bill:
    usage = as_object(response.get("usage"))
    iterations = as_objects(usage.get("iterations"))
    model = _fallback_model(iterations) or as_text(response.get("model")) or None
    declined = _declined(iterations)
    beside = [iteration for iteration in iterations if iteration.get("type") not in _ANSWERING]
    passes = [
        ModelPass(model=as_text(counted.get("model")) or model, tokens=asdict(_tokens(counted)), reported=counted)
        for counted in (*_answering(usage, iterations), *beside, *declined)
    ]
    refusals = [*declined, usage] if response.get("stop_reason") == "refusal" else declined
    return Bill(
        shape="messages",
        reported=usage,
        passes=tuple(passes),
        terms=special_terms(
            service_tier=usage.get("service_tier"), speed=usage.get("speed"), inference_geo=usage.get("inference_geo")
        ),
        web_searches=as_count(as_object(usage.get("server_tool_use")).get("web_search_requests")) or 0,
        # A refusal before any output reports its tokens, but only some kinds of refusal are charged.
        is_whole=all(refusal.get("output_tokens") for refusal in refusals),
    )


def _of_type(iterations: list[Json], *types: str) -> list[Json]:
    return [iteration for iteration in iterations if iteration.get("type") in types]


def _fallback_model(iterations: list[Json]) -> str | None:
    """The model that took over, if one did. A stream still has the first model's name at its top."""
    fallbacks = _of_type(iterations, "fallback_message")
    return as_text(fallbacks[-1].get("model")) if fallbacks else None


def _declined(iterations: list[Json]) -> list[Json]:
    """The passes of the models that another took over from."""
    fallback = _fallback_model(iterations)
    if not fallback:
        return []
    return [iteration for iteration in _of_type(iterations, "message") if iteration.get("model") != fallback]


def _answering(usage: Json, iterations: list[Json]) -> list[Json]:
    """The usage objects of the model that answered.

    A stream opens with its first pass's counts, and a zero at its end does not erase them. So where the first pass
    was a compaction or another model's, the iterations are read in place of the top level.
    """
    declined = _declined(iterations)
    if not declined and not _of_type(iterations, "compaction"):
        return [usage]
    return [iteration for iteration in _of_type(iterations, *_ANSWERING) if iteration not in declined] or [usage]


def _tokens(usage: Json) -> Usage:
    """Anthropic's `input_tokens` leaves out what was read from or written to the cache, so that is added."""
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


def _total(counts: list[int | None]) -> int | None:
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None
