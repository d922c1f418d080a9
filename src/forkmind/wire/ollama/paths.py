"""The paths of Ollama's own API, which lie under `/api` and have no version."""

import re

from forkmind.wire.endpoints import EndpointPaths
from forkmind.wire.neutral import Head

_EMBEDDING_PATHS = ("/api/embed", "/api/embeddings")
_OWN_ENDPOINT = re.compile(r"/api/(chat|generate|embed|embeddings|tags|show|ps|version|pull)/?$")
# A base URL may be written for OpenAI's clients, or be pasted with its endpoint.
_BELOW_ROOT = re.compile(r"/(v1|api|api/chat|api/generate)$")


class OllamaPaths(EndpointPaths):
    """The `Paths` of Ollama's dialects."""

    def claims(self, path: str) -> bool:
        """Only the calls to a model. ForkMind's own API is under `/api` too, and has a `/api/tags` of its own."""
        return path == self.endpoint or path in _EMBEDDING_PATHS

    def make(self, head: Head) -> str:
        return self.endpoint

    def without_endpoint(self, path: str) -> str:
        """Another API's base URL may well end in /api/chat, so the endpoint stays until `join`."""
        return path

    def join(self, base_path: str, path: str, *, exact: bool) -> str:
        return (base_path if exact else server_root(base_path)) + path


def is_ollamas_path(path: str) -> bool:
    """Whether the path, after any base, is one of Ollama's own API."""
    return _OWN_ENDPOINT.search(path) is not None


def server_root(base: str) -> str:
    """The base URL, or its path, to which `/api/...` is added."""
    return _BELOW_ROOT.sub("", base)


def ollama_key_headers(key: str | None, base_url: str, path: str) -> list[tuple[str, str]]:
    """A local Ollama takes no key, and the hosted one a bearer token."""
    return [("authorization", f"Bearer {key}")] if key else []
