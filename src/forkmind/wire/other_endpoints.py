"""The provider's endpoints that are recorded as other calls, and what their answers say of tokens.

The list says what is recorded. So files, audio, images and the endpoints that hand out keys are only relayed.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from forkmind.wire.bedrock import BEDROCK
from forkmind.wire.bedrock.paths import MODEL_PATH
from forkmind.wire.bedrock.usage import usage_in_headers
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.gemini import GEMINI
from forkmind.wire.gemini.paths import MODEL_PATTERN
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.messages import MESSAGES
from forkmind.wire.neutral import Reply
from forkmind.wire.ollama import OLLAMA
from forkmind.wire.responses import RESPONSES


@dataclass(frozen=True, kw_only=True)
class OtherEndpoint:
    """One kind of request to a provider that is no model's turn."""

    methods: tuple[str, ...]
    pattern: str  # Of the path's end.
    dialect: Dialect = CHAT  # The one whose requests, streams and usage are most like its own.
    charges: Literal["nothing", "input", "input and output"] = "nothing"
    repeatable: bool = False  # Asking again changes nothing, and gives the same answer.
    read_usage_headers: Callable[[Mapping[str, str]], Json] | None = None  # Where the body has no one format.

    def start_in(self, path: str) -> int | None:
        """Where this endpoint begins in the path, after the base URL's part."""
        found = re.search(f"{self.pattern}/?$", path)
        return found.start() if found else None

    def charged_reply(self, response: Json, headers: Mapping[str, str]) -> Reply:
        """The answer as a reply, of which only the model, the usage and the bill mean something."""
        if self.read_usage_headers:
            return self.dialect.reader.reply({"usage": self.read_usage_headers(headers)})
        usage = as_object(response.get("usage"))
        if self.charges == "input" and usage:
            input_tokens = usage.get("prompt_tokens", usage.get("total_tokens"))  # Voyage and Jina give only a total.
            response = response | {"usage": usage | {"prompt_tokens": input_tokens, "completion_tokens": 0}}
        return self.dialect.reader.reply(response)


_ID = "[^/]+"
# On Vertex, `predict` also makes images, and only the model's name tells the two apart.
_GOOGLE_EMBEDDINGS = "/models/(?:[^/:]+:(?:embedContent|batchEmbedContents)|[^/:]*embedding[^/:]*:predict)"
_INVOKE = OtherEndpoint(
    methods=("POST",),
    pattern=f"{MODEL_PATH}/invoke(-with-response-stream)?",
    dialect=BEDROCK,
    charges="input and output",
    read_usage_headers=usage_in_headers,
)

POLL = OtherEndpoint(methods=("GET",), pattern=f"/responses/{_ID}", dialect=RESPONSES, repeatable=True)
NEW_CONVERSATION = OtherEndpoint(methods=("POST",), pattern="/conversations")
IN_CONVERSATION = OtherEndpoint(methods=("GET", "POST", "DELETE"), pattern=f"/conversations/{_ID}(/items(/{_ID})?)?")

_ENDPOINTS = (
    OtherEndpoint(methods=("POST",), pattern="/(embeddings|rerank)", charges="input", repeatable=True),
    # Cohere's own API has no dialect, so its chat is kept as bytes, with unknown tokens.
    OtherEndpoint(methods=("POST",), pattern="/v2/embed", charges="input", repeatable=True),
    OtherEndpoint(methods=("POST",), pattern="/v2/chat", charges="input and output"),
    OtherEndpoint(methods=("POST",), pattern="/api/embed", dialect=OLLAMA, charges="input", repeatable=True),
    OtherEndpoint(methods=("GET",), pattern="/api/(tags|ps|version)", dialect=OLLAMA, repeatable=True),
    OtherEndpoint(methods=("POST",), pattern="/api/show", dialect=OLLAMA, repeatable=True),
    OtherEndpoint(methods=("POST",), pattern="/moderations", repeatable=True),
    OtherEndpoint(methods=("POST",), pattern="/messages/count_tokens", dialect=MESSAGES, repeatable=True),
    OtherEndpoint(methods=("POST",), pattern="/responses/input_tokens", dialect=RESPONSES, repeatable=True),
    OtherEndpoint(methods=("POST",), pattern="/responses/compact", dialect=RESPONSES, charges="input and output"),
    OtherEndpoint(methods=("POST",), pattern="/(completions|complete)", charges="input and output"),
    OtherEndpoint(methods=("POST",), pattern=f"{MODEL_PATTERN}countTokens", dialect=GEMINI, repeatable=True),
    OtherEndpoint(methods=("POST",), pattern=_GOOGLE_EMBEDDINGS, dialect=GEMINI, charges="input", repeatable=True),
    OtherEndpoint(methods=("GET", "POST", "PATCH", "DELETE"), pattern=f"/cachedContents(/{_ID})?", dialect=GEMINI),
    replace(_INVOKE, pattern="/model/[^/]*embed[^/]*/invoke", charges="input", repeatable=True),
    _INVOKE,
    OtherEndpoint(methods=("POST",), pattern=f"{MODEL_PATH}/count-tokens", dialect=BEDROCK, repeatable=True),
    POLL,
    OtherEndpoint(methods=("POST",), pattern=f"/responses/{_ID}/cancel", dialect=RESPONSES),
    OtherEndpoint(methods=("GET",), pattern=f"/responses/{_ID}/input_items", repeatable=True),
    OtherEndpoint(methods=("DELETE",), pattern=f"/responses/{_ID}"),
    NEW_CONVERSATION,
    IN_CONVERSATION,
    OtherEndpoint(methods=("GET",), pattern=f"/models(/{_ID}){{0,3}}", repeatable=True),  # Names may hold slashes.
)


def other_endpoint_at(method: str, path: str) -> OtherEndpoint | None:
    """The endpoint of a request that is no model's turn. None if such a request is not recorded."""
    for endpoint in _ENDPOINTS:
        if method in endpoint.methods and endpoint.start_in(path) is not None:
            return endpoint
    return None


def dialect_of_other_call(method: str, path: str) -> Dialect:
    """The dialect by which a recorded other call is read."""
    endpoint = other_endpoint_at(method, path)
    return endpoint.dialect if endpoint else CHAT
