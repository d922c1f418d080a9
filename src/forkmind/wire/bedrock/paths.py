"""The paths of Bedrock's Converse API, which name the model and say whether the reply is a stream."""

import re
from urllib.parse import quote, unquote

from msgspec.structs import replace

from forkmind.wire.neutral import Head

# The SDKs escape the slash in a model's ARN. Other clients leave it as it is.
MODEL_PATH = r"/model/(?P<model>arn(?::|%3[Aa]).+|[^/]+)"
_TURN = re.compile(rf"{MODEL_PATH}/converse(-stream)?/?$")
_ANY_CALL = re.compile(
    rf"{MODEL_PATH}/(?P<endpoint>converse|converse-stream|count-tokens|invoke|invoke-with-response-stream)/?$"
)


def is_runtime_call(path: str) -> bool:
    """Whether this is the path of a call to one of Bedrock's models, below any base URL."""
    return _ANY_CALL.search(path) is not None


def _escaped(model: str) -> str:
    return quote(model, safe="", errors="surrogatepass")  # JSON allows half a surrogate pair in a name.


class BedrockPaths:
    """The `Paths` of the bedrock dialect."""

    distinctive = True

    def is_turn(self, path: str) -> bool:
        return _TURN.search(path) is not None

    def claims(self, path: str) -> bool:
        return _ANY_CALL.match(path) is not None

    def make(self, head: Head) -> str:
        endpoint = "converse-stream" if head.stream else "converse"
        return f"/model/{_escaped(head.model or 'unknown')}/{endpoint}"

    def read(self, path: str, head: Head) -> Head:
        call = _ANY_CALL.search(path)
        if not call:
            return head
        return replace(head, model=unquote(call["model"]), stream=call["endpoint"].endswith("-stream"))

    def with_model(self, path: str, model: str) -> str:
        turn = _TURN.search(path)
        if not turn:
            return path
        return path[: turn.start("model")] + _escaped(model) + path[turn.end("model") :]

    def identity(self, path: str) -> str:
        """The model and the streaming, however the client escaped them."""
        return self.make(self.read(path, Head()))

    def without_endpoint(self, path: str) -> str:
        return _TURN.sub("", path)

    def split(self, path: str) -> tuple[str, str]:
        call = _ANY_CALL.search(path)
        start = call.start() if call else path.rfind("/")
        return path[:start], path[start:]

    def join(self, base_path: str, path: str, *, exact: bool) -> str:
        return base_path + path
