"""What a Converse response used."""

from collections.abc import Mapping

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass, special_terms
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import Usage

# InvokeModel answers in each model's own format, so Bedrock gives its counts in these headers.
USAGE_HEADERS = {
    "x-amzn-bedrock-input-token-count": "inputTokens",
    "x-amzn-bedrock-output-token-count": "outputTokens",
    "x-amzn-bedrock-cache-read-input-token-count": "cacheReadInputTokens",
    "x-amzn-bedrock-cache-write-input-token-count": "cacheWriteInputTokens",
}


def usage_in_headers(headers: Mapping[str, str]) -> Json:
    """An InvokeModel answer's counts, as Converse gives them. An embedding has no output, and a stream no headers."""
    counts = {field: int(headers[name]) for name, field in USAGE_HEADERS.items() if headers.get(name, "").isdecimal()}
    return {"outputTokens": 0} | counts if counts else {}


def read_usage(response: Json) -> Usage:
    """Bedrock's `inputTokens` leaves out what was read from or written to the cache, so that is added."""
    usage = as_object(response.get("usage"))
    uncached = as_count(usage.get("inputTokens"))
    cached = as_count(usage.get("cacheReadInputTokens"))
    written = as_count(usage.get("cacheWriteInputTokens"))
    written_by_ttl = {as_text(write.get("ttl")): write for write in as_objects(usage.get("cacheDetails"))}
    return Usage(
        input=None if uncached is None else uncached + (cached or 0) + (written or 0),
        output=as_count(usage.get("outputTokens")),
        cached=cached,
        cache_write=written,
        cache_write_1h=as_count(written_by_ttl.get("1h", {}).get("inputTokens")),
    )


def routed_model(response: Json) -> str | None:
    """The model that a prompt router chose. No other response names its model."""
    router = as_object(as_object(response.get("trace")).get("promptRouter"))
    return as_text(router.get("invokedModelId")) or None


def read_bill(response: Json) -> Bill:
    usage = as_object(response.get("usage"))
    return Bill(
        shape="bedrock",
        reported=usage,
        passes=(ModelPass(model=routed_model(response), tokens=asdict(read_usage(response)), reported=usage),),
        terms=special_terms(
            service_tier=as_object(response.get("serviceTier")).get("type"),
            speed=as_object(response.get("performanceConfig")).get("latency"),
        ),
        is_whole=not any(as_object(usage.get("serverToolUsage")).values()),  # Bedrock's own tools are charged apart.
    )
