"""Choosing the model for a chat or for background work, and knowing how much it can read."""

from collections.abc import Sequence
from dataclasses import dataclass

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.space_records import ChatTurn, SessionRecord
from forkmind.providers import mock
from forkmind.providers.keys import GENERAL_KEY
from forkmind.providers.prices import context_window
from forkmind.providers.registry import Provider, Registry
from forkmind.settings import Settings
from forkmind.spaces.sessions import newest_turn
from forkmind.store.database import Database
from forkmind.timetravel.edit.rules.fitting import ModelRules
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Message, Options

_UNKNOWN_WINDOW = 128_000
_OLLAMA_WINDOW = 4096  # Its default. It cuts a longer prompt without saying so.
_ROOM_FOR_REPLY = 4096


class ProviderChoice(Model, frozen=True):
    """A provider that a chat can use, with its default model."""

    name: str
    model: str | None
    needs_key: bool  # It takes one, and the environment has none.


class Providers(Model, frozen=True):
    """The providers, the names of those configured for chats and for background work, and what was used last."""

    items: list[ProviderChoice]
    default: str | None
    background: str | None
    last_provider: str | None
    last_model: str | None


@dataclass(frozen=True)
class ChosenModel:
    """A model at a provider."""

    provider: Provider
    model: str

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.model}"

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.provider.dialect)

    def budget(self, settings: Settings) -> int:
        """Return how many tokens a request may have, leaving room for the reply."""
        window = self._window_tokens(settings)
        return window - min(_ROOM_FOR_REPLY, window // 4)

    def _window_tokens(self, settings: Settings) -> int:
        if configured := settings.chat.context_tokens.get(self.model):
            return configured
        if published := context_window(self.provider.name, self.provider.upstream, self.model):
            return published
        return _OLLAMA_WINDOW if self.provider.name == "ollama" else _UNKNOWN_WINDOW

    def overflow_notes(self, tokens: int, budget: int) -> list[str]:
        """Warn of a request that is still too long. Some providers then cut it themselves, without saying so."""
        if tokens <= budget:
            return []
        return [
            f"The request is about {tokens:,} tokens, and {self} has room for {budget:,}. It may not have read it all."
        ]

    def request(self, messages: Sequence[Message], stream: bool) -> Json:
        """Write a request to this model, in its provider's dialect."""
        request = self.dialect.translator.request(messages, Options(model=self.model, stream=stream), [])
        return ModelRules(self.dialect, self.provider, self.model).fit_new(request)


def _default_model(settings: Settings, provider: str) -> str | None:
    if configured := settings.chat.models.get(provider):
        return configured
    return mock.MODEL if provider == "mock" else None


def _is_configured(settings: Settings, name: str) -> bool:
    return any(provider.name == name for provider in Registry(settings).providers)


def _last_usable_turn(settings: Settings, database: Database) -> ChatTurn | None:
    """Return the newest turn of any session, if its provider is still configured."""
    with database.read() as connection:
        turn = newest_turn(connection)
    return turn if turn and _is_configured(settings, turn.provider) else None


def chat_model(
    settings: Settings, database: Database, session: SessionRecord, provider: str | None, model: str | None
) -> ChosenModel:
    """Choose a chat's model.

    It is the one asked for, else the session's last, else the configuration's, else the last of any session.
    """
    if not provider and session.provider and not _is_configured(settings, session.provider):
        raise InputError(
            f"Session {session.name} last used the provider {session.provider!r}, which is no longer configured. "
            "Name another provider to go on.",
            options=("provider",),
        )
    name = provider or session.provider or settings.chat.provider
    if name:
        model = model or session.models.get(name) or _default_model(settings, name)
    if not name or not model:
        last = _last_usable_turn(settings, database)
        if last and last.provider != "mock" and name in (None, last.provider):  # The mock answers only when chosen.
            name = last.provider
            model = model or session.models.get(name) or last.model
    if not name:
        raise InputError(
            "No provider is chosen. Name one (`mock` needs no key), or set `provider` under [chat] in config.toml.",
            options=("provider",),
        )
    known_provider = Registry(settings).named(name)
    if not model:
        raise InputError(
            f"No model is chosen for {name}. Name one, or set `{name}` under [chat.models] in config.toml.",
            options=("model",),
        )
    return ChosenModel(known_provider, model)


def background_model(settings: Settings) -> ChosenModel | None:
    """Return the model that writes titles and drafts, if one is configured."""
    name = settings.chat.background_provider
    if not name:
        return None
    model = settings.chat.background_model or _default_model(settings, name)
    if not model:
        raise InputError(
            f"No background model is chosen for {name}. Set `background_model` under [chat] in config.toml."
        )
    return ChosenModel(Registry(settings).named(name), model)


def providers(settings: Settings, database: Database) -> Providers:
    """List the providers that a chat can use."""
    items = [
        ProviderChoice(
            name=provider.name, model=_default_model(settings, provider.name), needs_key=_lacks_key(settings, provider)
        )
        for provider in Registry(settings).providers
    ]
    last = _last_usable_turn(settings, database)
    return Providers(
        items=items,
        default=settings.chat.provider,
        background=settings.chat.background_provider,
        last_provider=last.provider if last else None,
        last_model=last.model if last else None,
    )


def _lacks_key(settings: Settings, provider: Provider) -> bool:
    if not provider.key_env:
        return False
    return not settings.env.get(provider.key_env) and not settings.env.get(GENERAL_KEY)
