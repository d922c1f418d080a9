"""The interface that every dialect implements. Readers accept any JSON and never raise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec.structs import replace

from forkmind.wire.editing import HintRole, with_text
from forkmind.wire.framing import SSE, Framing
from forkmind.wire.jsontext import Json, as_list, as_object, dumps, loads_or_text
from forkmind.wire.neutral import Head, Message, Options, Part, Reply, Tool, Usage, paragraphs_of
from forkmind.wire.slots import SlotFinder


class Reader(Protocol):
    """Reads a dialect's requests and responses into neutral form."""

    def head(self, request: Json) -> Head:
        """What the body says apart from its messages. `Dialect.head` adds what the path says."""

    def message(self, item: Any) -> Message:
        """One item of the history field. A bare string is a user message."""

    def system(self, value: Any) -> Message:
        """The system field, or one element of it."""

    def tools(self, request: Json) -> list[Tool]:
        """The function tools that the request offers."""

    def reply(self, response: Json) -> Reply:
        """What a non-streamed response says."""


class Assembler(Protocol):
    """Rebuilds the non-streamed response from a stream's events."""

    started: bool  # The model has produced something.

    @property
    def answered(self) -> bool:
        """The answer is whole, though the terminal event may still be to come."""

    def is_terminal(self, name: str, payload: Any) -> bool:
        """Whether a client may stop reading at this event. `payload` is text when it is not JSON."""

    def add(self, name: str, payload: Any) -> None:
        """Take in the next event."""

    def response(self) -> Json:
        """The response as far as it has arrived."""


class Renderer(Protocol):
    """Writes the answers that ForkMind gives itself: the mock's replies, and errors."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        """A non-streamed response with these texts and tool calls."""

    def events(self, response: Json) -> Iterator[bytes]:
        """A response made by `response`, as a stream."""

    def error(self, status: int, code: str, message: str) -> Json:
        """An error body that this dialect's clients understand."""


@dataclass(frozen=True, kw_only=True)
class ResultSlot:
    """Where one tool result lies in a request, and what its dialect calls the result's fields."""

    holder: list[Any]  # The list that the result is in: the history, or a message's content.
    index: int
    id_field: str
    content_field: str
    text_type: str = "text"  # The `type` of a text, where the content is a list of parts.

    @property
    def result(self) -> Json:
        result: Json = self.holder[self.index]
        return result

    @property
    def call_id(self) -> Any:
        return self.result.get(self.id_field)

    def put(self, result: Json) -> None:
        self.holder[self.index] = result

    def set_text(self, text: str) -> None:
        """Replace the result's text. Its images stay."""
        content = self.result.get(self.content_field)
        has_media = any(as_object(part).get("type") != self.text_type for part in as_list(content))
        self.result[self.content_field] = with_text(content, text, self.text_type) if has_media else text


class Editor(Protocol):
    """Changes a decoded request in place. Its history field is a list.

    Requests can share their history items, so a method that is given a request or a list puts a new item in the list,
    and leaves the old one as it was.
    """

    def set_system(self, request: Json, text: str) -> None:
        """Replace the system prompt. An empty text removes it."""

    def set_text(self, item: Json, text: str) -> bool:
        """Replace a message's text, or else its one tool result. False when it has neither."""

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        """Add an instruction at the end of the history, in this role if the dialect has it."""

    def results(self, items: list[Any]) -> list[ResultSlot]:
        """Every tool result in the history, in order."""

    def reply_items(self, response: Json) -> list[Json]:
        """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        """Remove, from `start` on, reasoning that is valid only after the very text that it followed."""

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        """Remove reasoning that only its own model accepts. Both return how much they removed."""

    def fit(self, request: Json, *, foreign: bool) -> None:
        """Meet the rules of the dialect itself. `foreign` history came from another provider."""

    def strip_volatile(self, item: Any) -> Any:
        """A history item or system prompt without what known clients change between identical runs."""


class Translator(Protocol):
    """Carries a request's settings to neutral form, and writes a whole request from that form."""

    def options(self, request: Json, lost: list[str]) -> Options:
        """The settings in the body. Fields that have no neutral form are named in `lost`."""

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        """A request's body. What this dialect cannot say is named in `lost`."""


class Paths(Protocol):
    """The URL paths of a dialect's API. Some APIs name the model there, and whether the reply is a stream."""

    @property
    def distinctive(self) -> bool:
        """Whether a path that `is_turn` is surely a model's. Many an API that is no model's has a /messages."""

    def is_turn(self, path: str) -> bool:
        """Whether a POST to this path asks for a model's turn. Any base may come before it."""

    def claims(self, path: str) -> bool:
        """Whether a path with no base before it belongs to this API. It need not be a turn."""

    def make(self, head: Head) -> str:
        """The usual path for a turn with this model and streaming."""

    def read(self, path: str, head: Head) -> Head:
        """The head that was read from a request's body, with what its path says. The path may be empty."""

    def with_model(self, path: str, model: str) -> str:
        """The path of the same turn for another model."""

    def identity(self, path: str) -> str:
        """What of the path counts in a node's key. Keys are stored, so a released dialect never changes this."""

    def without_endpoint(self, path: str) -> str:
        """A base URL's path, when someone has pasted the whole URL of a turn."""

    def split(self, path: str) -> tuple[str, str]:
        """A whole URL's path, as that of the base URL and that of the call."""

    def join(self, base_path: str, path: str, *, exact: bool) -> str:
        """The whole path, with one API version in it. An `exact` base is one that a client already used as it is."""


class KeyHeaders(Protocol):
    """Gives the headers that a call to this address needs, with its key if it has one."""

    def __call__(self, key: str | None, base_url: str, path: str) -> list[tuple[str, str]]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect:
    """One wire format: where its calls go, and how its requests and replies are read, written and edited."""

    name: str
    paths: Paths
    default_provider: str
    history_field: str
    system_field: str | None
    system_aliases: tuple[str, ...] = ()  # Other spellings of that field.
    allows_system_messages: bool = False  # In the history, although it has that field.
    assistant_role: str = "assistant"
    implied_role: str | None = None  # Of a message that has none, where the API allows that.
    model_field: str | None = "model"  # None where only the path names the model.
    tools_field: str = "tools"
    reader: Reader
    assembler: Callable[[], Assembler]
    renderer: Renderer
    editor: Editor
    translator: Translator
    key_headers: KeyHeaders
    takes_aws_signature: bool = False  # In place of a key.
    # Given a request and the dotted path that a user names for a setting, the path where this API has it.
    setting_path: Callable[[Json, str], str] = lambda request, path: path
    framing: Framing = SSE  # Of its streams.
    slot_finder: SlotFinder | None = None  # Without one, the dialect's calls cannot be blamed.
    is_single_prompt: bool = False  # The history field is one text: there are no earlier turns, and no tools.
    stream_query: str = ""  # The query that a request for a stream needs.
    streams_arrays: bool = False  # A stream may also come as one JSON array of its events.
    echoes_fragments: bool = False  # Its clients send a streamed reply back as one message for each event.
    held_fields: tuple[str, ...] = ()  # Those that make the provider supply, or keep, history.
    inherited_fields: tuple[str, ...] = ()  # Those that the provider holds along with a history.
    volatile_fields: tuple[str, ...] = ()  # Dotted paths that differ between identical runs.

    def head(self, path: str, request: Json) -> Head:
        """What a call says apart from its messages, in its body or in its path."""
        return self.paths.read(path, self.reader.head(request))

    def options(self, path: str, request: Json, lost: list[str]) -> Options:
        """A call's settings in no dialect. The fields that have no such form are added to `lost`."""
        head = self.head(path, request)
        return replace(self.translator.options(request, lost), model=head.model, stream=head.stream)

    def set_model(self, request: Json, model: str) -> None:
        """Name the model in the body. `paths.with_model` does the same for the path."""
        if self.model_field:
            request[self.model_field] = model

    def sendable_body(self, body: bytes) -> bytes:
        """An edited request as its API takes it. Edits work on a list of messages, even where that is one prompt."""
        if not self.is_single_prompt:
            return body
        request = as_object(loads_or_text(body))
        if not isinstance(request.get(self.history_field), list):
            return body
        parts = [part for item in self.history(request) for part in self.reader.message(item).parts]
        return dumps({**request, self.history_field: paragraphs_of(parts)})

    def history(self, request: Json) -> list[Any]:
        """The items of the history field. A bare string is one item."""
        items = request.get(self.history_field)
        if isinstance(items, list):
            return items
        if isinstance(items, str):
            return [items]
        return []

    @property
    def system_fields(self) -> tuple[str, ...]:
        """Every spelling of the system field."""
        return (self.system_field, *self.system_aliases) if self.system_field else ()

    def system(self, request: Json) -> Any:
        """The value of the system field. None if the request, or the dialect, has none."""
        return next((request[name] for name in self.system_fields if name in request), None)

    def messages(self, request: Json) -> list[Message]:
        """The whole conversation in the request, system prompt first."""
        messages = [self.reader.message(item) for item in self.history(request)]
        if system := self.system(request):
            messages.insert(0, self.reader.system(system))
        return messages
