"""Choosing a model, and asking it through the recorder."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from forkmind.capture.call import NoCaller
from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.records import AttemptMeta
from forkmind.history.space_records import SessionRecord
from forkmind.history.write.lineage import Parent
from forkmind.providers import mock
from forkmind.providers.credentials import Headers
from forkmind.providers.keys import GENERAL_KEY
from forkmind.providers.prices import context_window
from forkmind.providers.registry import Provider, Registry
from forkmind.settings import Settings
from forkmind.spaces.models import NoReplyError
from forkmind.timetravel.edit.destination import destination_for
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Message, Options, text_of
from forkmind.wire.replies import ReplyReader

_UNKNOWN_WINDOW = 128_000
_OLLAMA_WINDOW = 4096  # Its default. It cuts a longer prompt without saying so.
_ROOM_FOR_REPLY = 4096
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens|reduce the length", re.I
)

OnText = Callable[[str], None]


class TooLongError(NoReplyError):
    """The model refused the request for its length."""


class ProviderChoice(Model, frozen=True):
    name: str
    model: str | None
    needs_key: bool  # It takes one, and the environment has none.


class Providers(Model, frozen=True):
    items: list[ProviderChoice]
    default: str | None
    background: str | None


@dataclass(frozen=True)
class Choice:
    provider: Provider
    model: str

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.model}"

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.provider.dialect)

    def budget(self, settings: Settings) -> int:
        """Tokens for the request."""
        usual = _OLLAMA_WINDOW if self.provider.name == "ollama" else _UNKNOWN_WINDOW
        listed = settings.chat.context_tokens.get(self.model)
        size = listed or context_window(self.provider.name, self.provider.upstream, self.model) or usual
        return size - min(_ROOM_FOR_REPLY, size // 4)

    def overflow_notes(self, tokens: int, budget: int) -> list[str]:
        """For a request that cannot be cut further. Some providers then cut it themselves, without saying so."""
        if tokens <= budget:
            return []
        return [
            f"The request is about {tokens:,} tokens, and {self} has room for {budget:,}. It may not have read it all."
        ]

    def request(self, messages: Sequence[Message], stream: bool) -> Json:
        return self.dialect.translator.request(messages, Options(model=self.model, stream=stream), [])


def _default_model(settings: Settings, provider: str) -> str | None:
    return settings.chat.models.get(provider) or (mock.MODEL if provider == "mock" else None)


def choose(settings: Settings, session: SessionRecord, provider: str | None, model: str | None) -> Choice:
    """What is asked for, else what the session used last, else the configuration's."""
    if not (name := provider or session.provider or settings.chat.provider):
        raise InputError(
            "No provider is chosen. Give --provider (`mock` needs no key), "
            "or set `provider` under [chat] in config.toml."
        )
    known = Registry(settings).named(name)
    if not (model := model or session.models.get(name) or _default_model(settings, name)):
        raise InputError(
            f"No model is chosen for {name}. Give --model, or set `{name}` under [chat.models] in config.toml."
        )
    return Choice(known, model)


def background(settings: Settings) -> Choice | None:
    if not (name := settings.chat.background_provider):
        return None
    if not (model := settings.chat.background_model or _default_model(settings, name)):
        raise InputError(
            f"No background model is chosen for {name}. Set `background_model` under [chat] in config.toml."
        )
    return Choice(Registry(settings).named(name), model)


def providers(settings: Settings) -> Providers:
    def lacks_key(one: Provider) -> bool:
        return bool(one.key_env) and not (settings.env.get(one.key_env or "") or settings.env.get(GENERAL_KEY))

    items = [
        ProviderChoice(one.name, _default_model(settings, one.name), lacks_key(one))
        for one in Registry(settings).providers
    ]
    return Providers(items, settings.chat.provider, settings.chat.background_provider)


class _Listener(NoCaller):
    """Passes on the reply's text as it grows."""

    def __init__(self, dialect: Dialect, on_text: OnText) -> None:
        self._dialect, self._on_text, self._shown = dialect, on_text, ""
        self._reader: ReplyReader | None = None

    async def start(self, status: int, headers: Headers) -> None:
        encoding = next((value for name, value in headers if name.lower() == "content-encoding"), "")
        self._reader = ReplyReader(self._dialect, encoding) if status < 300 else None

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        if self._reader:
            self._reader.feed(chunk)
            self.show(text_of(self._reader.reply_so_far().parts))

    def show(self, text: str) -> None:
        if text.startswith(self._shown) and (new := text[len(self._shown) :]):
            self._shown = text
            self._on_text(new)


async def ask(
    context: Dispatcher, choice: Choice, request: Json, parent: Parent, notes: list[str], on_text: OnText | None = None
) -> tuple[str, Branch]:
    """The text of a complete reply."""
    sent = AttemptMeta(id="chat", started_us=0, provider=choice.provider.name)
    to, body = destination_for(context.settings, context.keys, sent, choice.dialect, Edit()), dumps(request)
    call = to.call(body, parent, notes)
    listener, remarks = _Listener(to.dialect, on_text) if on_text else None, list[str]()
    _, branch = await context.send(to, call, None, remarks, listener)
    text = branch.turn.text or branch.turn.refusal
    if branch.turn.state != "complete" or not text.strip():
        cause = (branch.turn.error or "The reply was empty").rstrip(".")
        failure = f"{choice} gave no reply (node {branch.node_id}): {cause}."
        if branch.status in (400, 413, 422, 500) and _TOO_LONG.search(cause):
            raise TooLongError(f"{failure} Shorten the text or the checkpoint, or choose a model with a larger window.")
        raise NoReplyError(f"{failure} {' '.join(remarks[len(notes) :]) or 'Try again, or choose another model.'}")
    if listener:
        listener.show(text)
    return text, branch
