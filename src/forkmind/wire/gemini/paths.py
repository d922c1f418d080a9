"""The paths of Google's APIs, which name the model and say whether the reply is a stream."""

import re
from urllib.parse import quote, unquote

from msgspec.structs import replace

from forkmind.wire.neutral import Head

MODEL_PATTERN = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)(?::|%3[Aa])"  # A method's name follows.

_VERSION = r"/v[0-9]+(?:(?:alpha|beta)[0-9]*)?"
_TURN = re.compile(rf"{MODEL_PATTERN}(?P<method>generateContent|streamGenerateContent)/?$")
_MODEL_CALL = re.compile(
    rf"{MODEL_PATTERN}(?:generateContent|streamGenerateContent|countTokens|embedContent|batchEmbedContents|predict)/?$"
)
_VERTEX = re.compile(rf"{_VERSION}/(?:projects/[^/]+/locations/(?P<location>[a-z0-9-]+)|publishers)/")
_ONLY_GOOGLES = re.compile(
    r"(?:/upload|/download)?/v1(?:alpha|beta)1?/(?!openai/|chat/|embeddings)|/v1/cachedContents|/upload/v1/"
)
_VERSION_AND_REST = re.compile(rf"(?P<base>.*?)(?:/upload|/download)?{_VERSION}/(?!(?:.*/)?v[0-9][a-z0-9]*/)")
_MULTI_REGIONS = ("us", "eu")


class GeminiPaths:
    """The `Paths` of the gemini dialect. Its clients add the API's version themselves, so that is part of a call."""

    distinctive = True

    def is_turn(self, path: str) -> bool:
        return _TURN.search(path) is not None

    def claims(self, path: str) -> bool:
        return bool(_MODEL_CALL.search(path) or _ONLY_GOOGLES.match(path) or _VERTEX.match(path))

    def make(self, head: Head) -> str:
        method = "streamGenerateContent" if head.stream else "generateContent"
        return f"/v1beta/models/{_as_segment(head.model or 'unknown')}:{method}"

    def read(self, path: str, head: Head) -> Head:
        call = _MODEL_CALL.search(path)
        if call is None:
            return head
        return replace(head, model=unquote(call["model"]), stream="streamGenerateContent" in call[0])

    def with_model(self, path: str, model: str) -> str:
        turn = _TURN.search(path)
        if turn is None:
            return path
        return path[: turn.start("model")] + _as_segment(model) + path[turn.end("model") :]

    def identity(self, path: str) -> str:
        """The project, the region and the API's version do not count, as the host does not."""
        turn = _TURN.search(path)
        return f"{turn['model']}:{turn['method']}" if turn else ""

    def without_endpoint(self, path: str) -> str:
        return self.split(path)[0] if self.is_turn(path) else path

    def split(self, path: str) -> tuple[str, str]:
        if versioned := _VERSION_AND_REST.match(path):
            start = versioned.end("base")
        elif call := _MODEL_CALL.search(path):
            start = call.start()
        else:
            start = path.rfind("/")
        return path[:start], path[start:]

    def join(self, base_path: str, path: str, *, exact: bool) -> str:
        if not exact and re.match(f"{_VERSION}/", path):
            base_path = re.sub(f"{_VERSION}$", "", base_path)
        return base_path + path


def vertex_url(path: str) -> str | None:
    """The server that Google's client would choose for this path. None unless the path is Vertex's."""
    found = _VERTEX.match(path)
    if found is None:
        return None
    location = found["location"]
    if location in (None, "global"):
        return "https://aiplatform.googleapis.com"
    if location in _MULTI_REGIONS:
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


def _as_segment(model: str) -> str:
    return quote(model.removeprefix("models/"), safe="@", errors="surrogatepass")
