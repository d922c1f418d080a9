"""What a Converse response used."""

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass, special_terms
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import Usage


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
