"""Where a recorded request is sent again: its own upstream, or the one that an edit names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from forkmind.capture.call import Call, Placement
from forkmind.errors import InputError
from forkmind.history.records import AttemptMeta
from forkmind.history.write.lineage import Parent
from forkmind.providers.credentials import KEPT_REQUEST_HEADERS, Headers
from forkmind.providers.keys import Keys, base_urls_in, key_for
from forkmind.providers.registry import Provider, Registry, override_variable
from forkmind.providers.urls import origin, without_secrets
from forkmind.settings import Settings
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Head


@dataclass(frozen=True, repr=False)
class Destination:
    provider: Provider
    dialect: Dialect
    path: str
    query: str
    headers: Headers
    has_key: bool
    foreign: bool  # Not the provider that the history came from.

    def call(self, body: bytes, parent: Parent, notes: Sequence[str] = ()) -> Call:
        """A call that takes this body there."""
        return Call(
            dialect=self.dialect,
            provider=self.provider,
            path=self.path,
            query=self.query,
            headers=self.headers,
            body=body,
            placement=Placement(parent=parent),
            notes=list(notes),
        )


def _recorded_provider(settings: Settings, registry: Registry, sent: AttemptMeta, dialect: Dialect) -> Provider:
    known = next((one for one in registry.providers if one.name == sent.provider), None)
    overridden = sent.provider in ("openai", "anthropic") and settings.env.get(override_variable(sent.provider))
    if sent.route == "provider" and known and (overridden or known.upstream == sent.upstream or not sent.upstream):
        return known
    if not sent.upstream:
        return registry.named(dialect.default_provider)
    default = known.name if known else dialect.default_provider
    # What could be a secret in the URL was not stored, but the user may still have the whole.
    given = (*base_urls_in(settings), *(one.url for one in registry.providers))
    url = next((one for one in given if without_secrets(one) == sent.upstream), sent.upstream)
    return registry.at(url, "The node's upstream", default, exact=sent.route == "exact")


def destination_for(settings: Settings, keys: Keys, sent: AttemptMeta, source: Dialect, edit: Edit) -> Destination:
    if edit.provider is not None and edit.upstream is not None:
        raise InputError("--provider and --upstream both say where the call goes. Give one of them.")
    registry = Registry(settings)
    provider = recorded = _recorded_provider(settings, registry, sent, source)
    if edit.provider is not None:
        provider = registry.named(edit.provider)
    elif edit.upstream is not None:
        default = dialect_named(edit.dialect or source.name).default_provider
        provider = registry.at(edit.upstream, "--upstream", default)
    stays = provider.name == recorded.name and origin(provider.url) == origin(recorded.url)
    speaks = stays or provider.speaks(source.name)
    dialect = dialect_named(edit.dialect or (source.name if speaks else provider.dialect))

    path, query, headers = (
        dialect.paths.make(source.paths.read(sent.path, Head())),
        "",
        {"content-type": "application/json"},
    )
    if stays and dialect is source:
        path, query, headers = sent.path or path, sent.query, headers | sent.headers
        provider = replace(provider, route=recorded.route) if provider.url == recorded.url else provider
    if edit.model:
        path = dialect.paths.with_model(path, edit.model)
    key = key_for(provider, keys, settings, named_by_edit=edit.upstream is not None)
    auth = dict(dialect.key_headers(key, provider.url, path))
    safe = {name: value for name, value in headers.items() if name == "content-type" or name in KEPT_REQUEST_HEADERS}
    return Destination(provider, dialect, path, query, list((auth | safe).items()), key is not None, not stays)
