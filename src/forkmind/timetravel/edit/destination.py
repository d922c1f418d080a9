"""Where a recorded request is sent again: its own upstream, or the one that an edit names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_fields

from forkmind.capture.call import Call, Labels, Placement
from forkmind.errors import InputError
from forkmind.history.records import AttemptMeta
from forkmind.history.write.lineage import Parent
from forkmind.providers.aws import should_sign
from forkmind.providers.credentials import KEPT_REQUEST_HEADERS, Headers
from forkmind.providers.keys import Keys, account_for, base_urls_in, given_key, key_for
from forkmind.providers.registry import OVERRIDABLE_PROVIDERS, Provider, Registry, override_variable
from forkmind.providers.urls import origin, without_secrets
from forkmind.settings import Settings
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named, is_model_path
from forkmind.wire.neutral import Head


@dataclass(frozen=True, kw_only=True, repr=False)
class Destination:
    """Everything about a call but its body. The headers hold the key."""

    provider: Provider
    dialect: Dialect
    path: str
    query: str
    headers: Headers
    has_key: bool
    needs_signature: bool = False
    foreign: bool  # Not the provider that the history came from.
    received: bool = False  # Someone else chose it, so it has no key from the environment.

    def call(self, body: bytes, parent: Parent, notes: Sequence[str] = ()) -> Call:
        """A call that takes this body there."""
        return Call(
            dialect=self.dialect,
            provider=self.provider,
            path=self.path,
            query=self.query,
            headers=self.headers,
            body=self.dialect.sendable_body(body),
            needs_signature=self.needs_signature,
            placement=Placement(parent=parent),
            labels=Labels(received=self.received),
            notes=list(notes),
        )


def destination_for(
    settings: Settings, keys: Keys, meta: AttemptMeta, source: Dialect, edit: Edit, *, head: Head | None = None
) -> Destination:
    """Where a request in the dialect `source` goes under this edit. `meta` says where it went before.

    `head` gives the request's model and streaming, which a new path may need. Without it, the old path gives them.
    """
    if edit.provider is not None and edit.upstream is not None:
        raise InputError(
            "A provider and an upstream both say where the call goes. Give one of them.",
            options=("provider", "upstream"),
        )
    registry = Registry(settings)
    recorded = _recorded_provider(settings, registry, meta, source)
    provider = _provider_named_by(edit, registry, source) or recorded
    stays = provider.name == recorded.name and origin(provider.url) == origin(recorded.url)

    was_sent_there = stays and meta.reconstructed is None  # An import's dialect says nothing of its provider.
    if edit.dialect:
        dialect = dialect_named(edit.dialect)
    elif was_sent_there or provider.speaks(source.name):
        dialect = source
    else:
        dialect = dialect_named(provider.dialect)

    head = head or source.paths.read(meta.path, Head())
    path = dialect.paths.make(head)
    query = dialect.stream_query if head.stream else ""
    headers = {"content-type": "application/json"}
    if meta.received and not is_model_path(meta.path):  # It could lead a key to any other API of the provider's.
        meta = replace_fields(meta, path="")
    if stays and dialect is source:
        path = meta.path or path
        query = meta.query if meta.path else meta.query or query
        headers |= _safe_to_send(meta.headers)
        if provider.url == recorded.url:
            provider = replace(provider, route=recorded.route)
    is_received = meta.received and edit.provider is None and edit.upstream is None
    if not is_received:
        headers |= account_for(provider, meta.account if stays and not meta.received else {}, settings)
    if edit.model:
        path = dialect.paths.with_model(path, edit.model)

    key = given_key(keys) if is_received else key_for(provider, keys, settings, named_by_edit=edit.upstream is not None)
    is_users_choice = edit.upstream is not None and keys.names_upstream
    needs_signature = (
        key is None
        and not is_received
        and dialect.takes_aws_signature
        and should_sign(provider, settings, is_users_choice=is_users_choice)
    )
    key_headers = dict(dialect.key_headers(key, provider.url, path))
    return Destination(
        provider=provider,
        dialect=dialect,
        path=path,
        query=query,
        headers=list((key_headers | headers).items()),
        has_key=key is not None or needs_signature,
        needs_signature=needs_signature,
        foreign=not stays,
        received=is_received,
    )


def _safe_to_send(headers: dict[str, str]) -> dict[str, str]:
    """Only the headers that ForkMind would have stored itself. An imported attempt can have any."""
    return {name: value for name, value in headers.items() if name == "content-type" or name in KEPT_REQUEST_HEADERS}


def _provider_named_by(edit: Edit, registry: Registry, source: Dialect) -> Provider | None:
    if edit.provider is not None:
        return registry.named(edit.provider)
    if edit.upstream is not None:
        default_name = dialect_named(edit.dialect or source.name).default_provider
        return registry.at(edit.upstream, "The upstream", default_name)
    return None


def _recorded_provider(settings: Settings, registry: Registry, meta: AttemptMeta, dialect: Dialect) -> Provider:
    """The provider that the attempt went to, as today's settings have it."""
    known = {provider.name: provider for provider in registry.providers}.get(meta.provider)
    if known and meta.route == "provider":
        is_overridable = any(provider.name == meta.provider for provider in OVERRIDABLE_PROVIDERS)
        is_overridden = is_overridable and settings.env.get(override_variable(meta.provider))
        if is_overridden or known.upstream == meta.upstream or not meta.upstream:
            return known
    if not meta.upstream:
        return registry.named(dialect.default_provider)
    default_name = known.name if known else dialect.default_provider
    url = _whole_url(settings, registry, meta.upstream)
    return registry.at(url, "The node's upstream", default_name, exact=meta.route == "exact")


def _whole_url(settings: Settings, registry: Registry, stored_url: str) -> str:
    """What could be a secret in a URL was not stored, but the user's settings may still have the whole."""
    provider_urls = [provider.url for provider in registry.providers]
    for url in (*base_urls_in(settings), *provider_urls):
        if without_secrets(url) == stored_url:
            return url
    return stored_url
