"""The official Anthropic clients, sent through ForkMind."""

from typing import Any

from forkmind.sdk.client_wrappers import AsyncChained, Chained, SyncChained

try:
    from anthropic import Anthropic, APIConnectionError, AsyncAnthropic
except ModuleNotFoundError as error:
    raise ImportError("ForkMindAnthropic needs the official SDK. Install it with `pip install anthropic`.") from error


class _ChainedAnthropic(Chained):
    _url_variable, _url_suffix, _connection_error = "ANTHROPIC_BASE_URL", "", APIConnectionError

    def _kept_by_copy(self, options: dict[str, Any]) -> dict[str, Any]:
        credentials = getattr(self, "credentials", None)  # Older SDKs have none.
        replaced = "credentials" in options or any(map(options.get, ("api_key", "auth_token", "config", "profile")))
        return {} if replaced or credentials is None else {"credentials": credentials}


class ForkMindAnthropic(_ChainedAnthropic, SyncChained, Anthropic):
    pass


class AsyncForkMindAnthropic(_ChainedAnthropic, AsyncChained, AsyncAnthropic):
    pass
