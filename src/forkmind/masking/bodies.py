"""Knowing a secret by its place in a body: the fields that the model APIs define for another service's credential.

These are a remote MCP server's token, headers and URL, a container's domain secrets, the keys of Azure's data sources,
and the key that a gateway takes in the body. A Responses reply repeats `tools`, so replies and their events are read
too. Only the APIs' own places count: the same names in a prompt, a schema or a tool's arguments are left alone.
"""

import copy
import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from forkmind.masking.names import SHORTEST_SECRET, is_secret_header

_Document = TypeVar("_Document")
_Object = dict[str, Any]

# Azure's first API had these names in camel case, directly among the parameters.
_DATA_SOURCE_KEYS = (
    "key",
    "key_id",
    "keyId",
    "encoded_api_key",
    "encodedApiKey",
    "connection_string",
    "connectionString",
    "access_token",
    "accessToken",
    "password",
    "embedding_key",
    "embeddingKey",
)
_ADDRESSES = (
    "server_url",
    "url",
    "connector_id",
    "tunnel_id",
    "domain",
    "endpoint",
    "embedding_endpoint",
    "embeddingEndpoint",
    "api_base",
    "base_url",
)

_HARMLESS_HEADER = r"(?i)accept(?:-\w+)?|content-type|user-agent|.*-version|x-mcp-(?:toolsets|tools|readonly)"
SCHEME = r"(?i:bearer|basic|token|api-?key) +"  # Before the token in an authorization.
_ORIGIN = r"(?i)(https?://)(?:[^/\\?#@\s]*@)?([a-z0-9_.:\[\]-]+)(?=[/?#]|\Z)"  # Only what all parsers read alike.
_URL_PARTS = r"(?<=://)(?P<user>[^/?#@]+)(?=@)|[?&](?P<name>[^=&#]*)=(?P<query>[^&#]+)|(?<![:/])/(?P<segment>[^/?#&]+)"
_RANDOM_WORDS = (
    r"(?=[a-zA-Z]{0,15}\d)(?=\d{0,15}[a-zA-Z])[a-zA-Z0-9]{16}",  # Letters and digits, mixed
    r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{20}",  # Base64, whose dashes may cut it into short runs
    r"[a-zA-Z0-9]{24}",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}",  # A UUID
)


@dataclass(frozen=True, kw_only=True)
class CredentialField:
    """A field that holds a credential, or may. Of kind `header` or `url`, it depends on the value whether it does."""

    holder: _Object
    name: str
    kind: Literal["credential", "header", "url"]
    receiver: str  # The service that the credential is for, usually as its host.

    @property
    def text(self) -> str:
        value = self.holder[self.name]
        return value if isinstance(value, str) else ""

    def spans(self, known: Collection[str] = ()) -> list[tuple[int, int]]:
        """Where the secrets are in its text. `known` values are secrets however they look."""
        text = self.text
        if self.kind == "url":
            return _secrets_in_url(text, known)
        if self.kind == "header" and len(text) < SHORTEST_SECRET:
            return []
        scheme = None if text in known else re.match(SCHEME, text)
        start = scheme.end() if scheme else 0
        return [(start, len(text))] if start < len(text) else []

    def secrets(self, known: Collection[str] = ()) -> list[str]:
        return [self.text[start:end] for start, end in self.spans(known)]

    def mask(self, mask_for: Callable[[str], str], known: Collection[str] = ()) -> None:
        """Replace each secret with its mask, in place."""
        for start, end in reversed(self.spans(known)):
            text = self.text
            self.holder[self.name] = text[:start] + mask_for(text[start:end]) + text[end:]


def credential_fields(document: Any) -> list[CredentialField]:
    """The credential fields of a request, a reply or one event of a stream."""
    if not isinstance(document, dict):
        return []
    fields = list(_fields_of(document, ["api_key"], _receiver(document)))
    for body in (document, *_objects(document, "response")):
        for tool_list in (body, *_objects(body, "input", "output", "item")):  # A tool search puts tools in items.
            for tool in _objects(tool_list, "tools"):
                fields += _in_tool(tool)
    for server in _objects(document, "mcp_servers"):
        fields += _in_mcp_server(server)
    for source in _objects(document, "data_sources", "dataSources"):
        fields += _in_data_source(source)
    return fields


def mask_credentials(document: _Document, mask: str, known: Collection[str] = ()) -> _Document:
    """The document with `mask` in place of each credential. The one that was given is not changed."""
    if not credential_fields(document):
        return document
    masked = copy.deepcopy(document)
    for field in credential_fields(masked):
        field.mask(lambda secret: mask, known)
    return masked


def quotable_credentials(document: Any) -> set[str]:
    """The credentials to mask in any other text too, such as an error that quotes one.

    A header or a part of a URL that only looks like a key may be a project's id, which other texts need. So such a
    header is left out, and a URL is given whole.
    """
    secrets = set()
    for field in credential_fields(document):
        if field.kind == "credential":
            secrets.update(field.secrets())
        elif field.kind == "url" and field.spans():
            secrets.add(field.text)
    return {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}


def _objects(holder: _Object, *names: str) -> Iterator[_Object]:
    """The objects in these fields, each of which may hold one or a list."""
    for name in names:
        value = holder.get(name)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield item


def _fields_of(holder: _Object, names: Collection[str], receiver: str) -> Iterator[CredentialField]:
    for name in names:
        if name in holder:
            yield CredentialField(holder=holder, name=name, kind="credential", receiver=receiver)


def _in_tool(tool: _Object) -> Iterator[CredentialField]:
    if tool.get("type") == "mcp":
        yield from _in_mcp_server(tool)
    for container in _objects(tool, "container", "environment"):
        for policy in _objects(container, "network_policy"):
            for secret in _objects(policy, "domain_secrets"):
                yield from _fields_of(secret, ["value"], _receiver(secret))


def _in_mcp_server(server: _Object) -> Iterator[CredentialField]:
    receiver = _receiver(server)
    yield from _fields_of(server, ["authorization", "authorization_token"], receiver)
    for name in ("server_url", "url"):
        if name in server:
            yield CredentialField(holder=server, name=name, kind="url", receiver=receiver)
    for headers in _objects(server, "headers", "extra_headers"):
        for name in headers:
            if is_secret_header(name):
                yield CredentialField(holder=headers, name=name, kind="credential", receiver=receiver)
            elif not re.fullmatch(_HARMLESS_HEADER, name):
                yield CredentialField(holder=headers, name=name, kind="header", receiver=receiver)


def _in_data_source(source: _Object) -> Iterator[CredentialField]:
    for parameters in _objects(source, "parameters"):
        for service in (parameters, *_objects(parameters, "embedding_dependency", "embeddingDependency")):
            receiver = _receiver(service, otherwise=str(source.get("type")))
            for holder in (service, *_objects(service, "authentication")):
                yield from _fields_of(holder, _DATA_SOURCE_KEYS, receiver)


def _receiver(service: _Object, otherwise: str = "provider") -> str:
    """Name every address that the service has, since a provider may use any of them."""
    addresses = [str(service[name]) for name in _ADDRESSES if service.get(name)]
    return "+".join(map(_host_of, addresses or [otherwise]))


def _host_of(address: str) -> str:
    """The host and port, with the scheme unless that is https. An unclear address gets a name that no other has."""
    if origin := re.match(_ORIGIN, address):
        return (origin[1] + origin[2]).lower().removeprefix("https://")
    if re.fullmatch(r"[A-Za-z0-9_.-]+", address):
        return address.lower()
    return "unclear-address-" + hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]


def _secrets_in_url(url: str, known: Collection[str]) -> list[tuple[int, int]]:
    """A login, a parameter that is named like a key, and any parameter or segment that looks random."""
    spans = []
    for part in re.finditer(_URL_PARTS, url):
        group = part.lastgroup or 0
        is_named_secret = group == "user" or is_secret_header(part["name"] or "")
        looks_random = any(re.search(pattern, part[group]) for pattern in _RANDOM_WORDS)
        if is_named_secret or looks_random or part[group] in known:
            spans.append(part.span(group))
    return spans
