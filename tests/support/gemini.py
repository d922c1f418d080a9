"""Requests and replies in the gemini dialect."""

PATH = "/v1beta/models/gemini-2.5-flash:generateContent"


def user(*parts):
    return {"role": "user", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def model(*parts):
    return {**user(*parts), "role": "model"}


def call(city, **fields):
    return {"functionCall": {"name": "weather", "args": {"city": city}, **fields}}


def result(text):
    return {"functionResponse": {"name": "weather", "response": {"result": text}}}


def response(*parts, finish="STOP"):
    candidate = {"content": model(*parts)}
    if finish:
        candidate["finishReason"] = finish
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "thoughtsTokenCount": 5}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}
