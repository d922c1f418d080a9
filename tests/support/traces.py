"""Spans and exports in OTLP's JSON form, as an instrumented program would send them."""

import json


def _any_value(value):
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_any_value(element) for element in value]}}
        case dict():
            return {"kvlistValue": {"values": key_values(value)}}
        case _:
            return {"stringValue": value}


def key_values(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def span(number, attributes, *, trace=1, **fields):
    """Span `number` of a trace. It starts that many seconds into 2026, and takes half a second."""
    start_ns = (1_767_225_600 + number) * 10**9
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "startTimeUnixNano": str(start_ns),
        "endTimeUnixNano": str(start_ns + 5 * 10**8),
        "attributes": key_values(attributes),
        **fields,
    }


def export(*spans, service="shop"):
    resource = {"attributes": key_values({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def chat(*texts):
    """The GenAI attributes of a call. The user and the model take turns with the texts, and the last is the reply."""
    messages = [said(("user", "assistant")[index % 2], text) for index, text in enumerate(texts)]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.input.messages": json.dumps(messages[:-1]),
        "gen_ai.output.messages": json.dumps(messages[-1:]),
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
    }
