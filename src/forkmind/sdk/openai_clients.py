"""The official OpenAI clients, sent through ForkMind."""

from forkmind.sdk.client_wrappers import AsyncChained, SyncChained

try:
    from openai import APIConnectionError, AsyncOpenAI, OpenAI
except ModuleNotFoundError as error:
    raise ImportError("ForkMindOpenAI needs the official SDK. Install it with `pip install openai`.") from error


class ForkMindOpenAI(SyncChained, OpenAI):
    _url_variable, _url_suffix, _connection_error = "OPENAI_BASE_URL", "/v1", APIConnectionError


class AsyncForkMindOpenAI(AsyncChained, AsyncOpenAI):
    _url_variable, _url_suffix, _connection_error = "OPENAI_BASE_URL", "/v1", APIConnectionError
