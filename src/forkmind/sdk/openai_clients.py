"""The official OpenAI clients, sent through ForkMind."""

from forkmind.providers.sdks import OPENAI_SDK
from forkmind.sdk.client_wrappers import AsyncWrapper, SyncWrapper

try:
    from openai import APIConnectionError, AsyncOpenAI, OpenAI
except ModuleNotFoundError as error:
    raise ImportError("ForkMindOpenAI needs the official SDK. Install it with `pip install openai`.") from error


class ForkMindOpenAI(SyncWrapper, OpenAI):
    """`openai.OpenAI`, with its calls sent through a ForkMind proxy."""

    _sdk = OPENAI_SDK
    _connection_error = APIConnectionError


class AsyncForkMindOpenAI(AsyncWrapper, AsyncOpenAI):
    """`openai.AsyncOpenAI`, with its calls sent through a ForkMind proxy."""

    _sdk = OPENAI_SDK
    _connection_error = APIConnectionError
