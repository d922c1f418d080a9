"""The official Anthropic clients, sent through ForkMind."""

from forkmind.sdk.chaining import AsyncChained, SyncChained

try:
    from anthropic import Anthropic, APIConnectionError, AsyncAnthropic
except ModuleNotFoundError as error:
    raise ImportError("ForkMindAnthropic needs the official SDK. Install it with `pip install anthropic`.") from error


class ForkMindAnthropic(SyncChained, Anthropic):
    _url_variable, _url_suffix, _connection_error = "ANTHROPIC_BASE_URL", "", APIConnectionError


class AsyncForkMindAnthropic(AsyncChained, AsyncAnthropic):
    _url_variable, _url_suffix, _connection_error = "ANTHROPIC_BASE_URL", "", APIConnectionError
