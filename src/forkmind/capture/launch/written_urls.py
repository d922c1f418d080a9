"""Calls to a model that come as web requests, because the program's code names their base URL."""

import re
from collections.abc import Mapping
from dataclasses import replace

from forkmind.capture.launch.inprocess import split_call_path
from forkmind.capture.launch.routes import Routes, find_proxy, swap_key_headers
from forkmind.capture.web.request import WebRequest
from forkmind.masking.names import is_secret_header
from forkmind.providers import aws
from forkmind.providers.credentials import UPSTREAM_HEADER, storable_query
from forkmind.providers.registry import Provider, Registry
from forkmind.providers.sdks import keys_in
from forkmind.providers.urls import join_path, same_server, split_token
from forkmind.settings import Settings
from forkmind.wire.bedrock import AWS_SDK_HEADER, BEDROCK
from forkmind.wire.bedrock.paths import is_runtime_call
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_at, likely_dialect
from forkmind.wire.jsontext import as_object, loads_or_text
from forkmind.wire.ollama import OLLAMA, OLLAMA_GENERATE
from forkmind.wire.other_endpoints import other_endpoint_at

_SDK_USER_AGENT = re.compile(r"(?:Async)?(?:Azure)?OpenAI/|google-genai-sdk/")


class ModelCalls:
    """Picks out the model calls among web requests, and gives each its path on the run's own proxy.

    A call goes on to the very URL that it had, with the client's own key, unless the user chose where all calls go.
    """

    def __init__(self, settings: Settings, routes: Routes, program_env: Mapping[str, str]) -> None:
        self._settings = settings
        self._routes = routes
        self._sdk_keys = keys_in(program_env)
        self._registry = Registry(settings)
        self._shared_proxy = find_proxy(settings)

    def redirect(self, request: WebRequest, content: bytes) -> WebRequest | None:
        """The request as the run's proxy takes it, or None if it is not for a model."""
        dialect = _dialect_of(request, content)
        if dialect is None:
            return None
        if same_server(request.origin_url, self._shared_proxy):  # `forkmind start` would record it a second time.
            _, path = split_token(request.path)
            return replace(request, path=path)

        base_path, call_path = split_call_path(request.method, request.path)
        base_url = request.origin_url + base_path
        provider = self._registry.at(base_url, "The client's base URL", dialect.default_provider, exact=True)
        if join_path(provider.parts.path, call_path, exact=True) != request.path:  # It would go to another path.
            return None
        request = replace(request, headers=[header for header in request.headers if header[0] != UPSTREAM_HEADER])
        is_for_ollama = dialect in (OLLAMA, OLLAMA_GENERATE)
        chosen = self._routes.chosen_for_ollama if is_for_ollama else self._routes.chosen
        is_signed = aws.signed_region(request.headers) is not None
        if chosen and chosen.origin != request.server:
            is_signed_again = is_signed and aws.is_users_bedrock(chosen, self._settings)
            if not is_signed_again:
                request = self._with_key_for(chosen, request)
        elif is_signed:
            request = replace(request, headers=[*request.headers, (aws.OWN_URL_HEADER, "1")])
        return replace(request, path=self._routes.path_to(chosen or provider) + call_path)

    def _with_key_for(self, chosen: Provider, request: WebRequest) -> WebRequest:
        """The request without the credentials that were meant for its own host.

        An upstream that was chosen by URL gets the keys in the SDKs' variables, as it does from any other call.
        """
        headers = {
            name: value
            for name, value in request.headers
            if not is_secret_header(name) or value.removeprefix("Bearer ") in self._sdk_keys
        }
        if chosen.route == "provider":
            swap_key_headers(headers, request.origin_url, chosen, self._settings.env)
        return replace(request, headers=list(headers.items()), query=storable_query(request.query))


def _is_for_bedrock(request: WebRequest) -> bool:
    """Other servers have paths that end in /invoke too, so the client must be one of AWS's, or have signed."""
    is_from_aws_client = bool(request.header(AWS_SDK_HEADER) or aws.signed_region(request.headers))
    return is_from_aws_client and request.method == "POST" and is_runtime_call(request.path)


def _dialect_of(request: WebRequest, content: bytes) -> Dialect | None:
    """The dialect of a model's turn, or of an other call such as an embedding. None for any other request.

    Many APIs that are no model's have a /messages or a /models too, so most paths do not tell by themselves.
    """
    is_from_sdk = bool(_SDK_USER_AGENT.match(request.header("user-agent")) or request.header("anthropic-version"))
    dialect = dialect_at(request.path) if request.method == "POST" else None
    if dialect is None and _is_for_bedrock(request):
        return BEDROCK
    if dialect is None:
        is_other_call = is_from_sdk and other_endpoint_at(request.method, request.path)
        return likely_dialect(request.path, dict(request.headers)) if is_other_call else None
    if is_from_sdk or dialect.paths.distinctive:
        return dialect
    body = as_object(loads_or_text(content))
    return dialect if "model" in body and dialect.history_field in body else None
