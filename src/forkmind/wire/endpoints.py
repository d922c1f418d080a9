"""The paths of dialects that have one fixed endpoint below `/v1`, and name the model in the body."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from forkmind.wire.neutral import Head

_VERSION = re.compile(r"v[0-9]+[a-z0-9]*")
AZURE_PREFIX = "/openai/"
_AZURE_DEPLOYMENTS = "/deployments/"


def _below_version(path: str) -> str:
    return path.removeprefix("/v1") if path.startswith("/v1/") else path


@dataclass(frozen=True, kw_only=True)
class EndpointPaths:
    """The paths of an API such as Anthropic's. `Paths` in `dialect.py` says what each method is for."""

    endpoint: str  # The path below the API version, such as /messages.
    distinctive: bool = False

    def is_turn(self, path: str) -> bool:
        is_assistants_api = "/threads/" in path  # That has a /messages of its own.
        return path.rstrip("/").endswith(self.endpoint) and not is_assistants_api

    def claims(self, path: str) -> bool:
        return _below_version(path).startswith(self.endpoint)

    def make(self, head: Head) -> str:
        return f"/v1{self.endpoint}"

    def read(self, path: str, head: Head) -> Head:
        return head

    def with_model(self, path: str, model: str) -> str:
        return path

    def identity(self, path: str) -> str:
        return ""

    def without_endpoint(self, path: str) -> str:
        return path.removesuffix(self.endpoint)

    def split(self, path: str) -> tuple[str, str]:
        start = path.rfind(self.endpoint if self.is_turn(path) else "/")
        return path[:start], path[start:]

    def join(self, base_path: str, path: str, *, exact: bool) -> str:
        """Anthropic's SDKs always add the version to their base URL, so even an exact base may need it."""
        has_version = _VERSION.fullmatch(base_path.rpartition("/")[2])
        version = "" if has_version else "/v1"
        return base_path + version + _below_version(path)


class OpenAIPaths(EndpointPaths):
    """The paths of OpenAI's API, and of Azure's copy, where `/openai/deployments/NAME` comes before the endpoint.

    A deployment's name is its owner's choice and need not be a model's. So it is replaced when the model is, but it is
    never read as the model. Stored ids were made without it, so two deployments given one body are one node.
    """

    def claims(self, path: str) -> bool:
        is_other_endpoint = _below_version(path).startswith(("/models", "/embeddings"))
        return is_other_endpoint or path.startswith(AZURE_PREFIX) or super().claims(path)

    def with_model(self, path: str, model: str) -> str:
        deployment = quote(model, safe="", errors="surrogatepass")  # JSON allows half a surrogate pair in a name.
        return re.sub(f"(?<={_AZURE_DEPLOYMENTS})[^/]+", deployment, path)

    def split(self, path: str) -> tuple[str, str]:
        start = path.find("/openai/deployments/")
        if start >= 0:  # The deployment chooses the model, so it is part of the call and not of the base.
            return path[:start], path[start:]
        return super().split(path)

    def join(self, base_path: str, path: str, *, exact: bool) -> str:
        if path.startswith(AZURE_PREFIX):  # Azure's paths are whole as they are.
            return re.sub(r"(/openai)?(/v1)?$", "", base_path, count=1) + path
        segments = base_path.split("/")
        has_version = any(_VERSION.fullmatch(segment) for segment in segments)
        takes_no_version = "deployments" in segments or base_path.endswith("/backend-api/codex")
        is_versioned_api = path.startswith("/v1/") or self.claims(path)
        if exact or has_version or takes_no_version or not is_versioned_api:
            return base_path + _below_version(path)
        return f"{base_path}/v1{_below_version(path)}"


def openai_key_headers(key: str | None, base_url: str, path: str) -> list[tuple[str, str]]:
    """OpenAI takes a bearer token, and Azure a header of its own."""
    if not key:
        return []
    is_azure = path.startswith(AZURE_PREFIX) or _AZURE_DEPLOYMENTS in base_url
    return [("api-key", key)] if is_azure else [("authorization", f"Bearer {key}")]
