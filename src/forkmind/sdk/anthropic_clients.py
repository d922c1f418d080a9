"""The official Anthropic clients, sent through ForkMind."""

from typing import Any

from forkmind.providers.sdks import ANTHROPIC_SDK
from forkmind.sdk.client_wrappers import AsyncWrapper, ClientWrapper, SyncWrapper

try:
    from anthropic import Anthropic, APIConnectionError, AsyncAnthropic
except ModuleNotFoundError as error:
    raise ImportError("ForkMindAnthropic needs the official SDK. Install it with `pip install anthropic`.") from error


class _AnthropicWrapper(ClientWrapper):
    """What the two Anthropic wrappers share."""

    _sdk = ANTHROPIC_SDK
    _connection_error = APIConnectionError

    def _kept_by_copy(self, options: dict[str, Any]) -> dict[str, Any]:
        credentials = getattr(self, "credentials", None)  # Older SDKs have none.
        if credentials is None or "credentials" in options:
            return {}
        signs_in_another_way = any(options.get(name) for name in ("api_key", "auth_token", "config", "profile"))
        return {} if signs_in_another_way else {"credentials": credentials}


class ForkMindAnthropic(_AnthropicWrapper, SyncWrapper, Anthropic):
    """`anthropic.Anthropic`, with its calls sent through a ForkMind proxy."""


class AsyncForkMindAnthropic(_AnthropicWrapper, AsyncWrapper, AsyncAnthropic):
    """`anthropic.AsyncAnthropic`, with its calls sent through a ForkMind proxy."""
