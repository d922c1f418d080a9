"""What a Gemini response used. Google counts thoughts beside the answer, and its tools' results beside the prompt."""

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass, special_terms
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
from forkmind.wire.neutral import Usage


def read_usage(response: Json) -> Usage:
    usage = as_object(response.get("usageMetadata"))
    prompt = as_count(usage.get("promptTokenCount"))
    if prompt is None:
        return _usage_of_predictions(response)
    thoughts = as_count(usage.get("thoughtsTokenCount"))
    answer = as_count(usage.get("candidatesTokenCount"))  # A count of zero is left out.
    return Usage(
        input=prompt + (as_count(usage.get("toolUsePromptTokenCount")) or 0),
        output=(answer or 0) + (thoughts or 0),
        cached=as_count(usage.get("cachedContentTokenCount")),
        reasoning=thoughts,
    )


def _usage_of_predictions(response: Json) -> Usage:
    """Vertex counts the tokens of each embedding by itself."""
    total = 0
    for prediction in as_objects(response.get("predictions")):
        statistics = as_object(as_object(prediction.get("embeddings")).get("statistics"))
        total += as_count(statistics.get("token_count")) or 0
    return Usage(input=total, output=0) if total else Usage()


def read_bill(response: Json) -> Bill:
    usage = as_object(response.get("usageMetadata"))
    model = as_text(response.get("modelVersion")).removeprefix("models/")
    tier = as_text(usage.get("serviceTier") or usage.get("trafficType")).lower().removeprefix("on_demand_")
    return Bill(
        shape="gemini",
        reported=usage,
        passes=(ModelPass(model=model or None, tokens=asdict(read_usage(response)), reported=usage),),
        terms=special_terms(service_tier=tier),
        web_searches=_web_searches(response, model),
    )


def _web_searches(response: Json, model: str) -> int:
    """Before Gemini 3, a prompt that led to searches is charged as one search. Since then, each query is."""
    queries = 0
    for candidate in as_objects(response.get("candidates")):
        grounding = as_object(candidate.get("groundingMetadata"))
        queries += sum(1 for query in as_list(grounding.get("webSearchQueries")) if query)
    return min(queries, 1) if model.startswith(("gemini-1", "gemini-2")) else queries
