"""The interface that every dialect implements. Readers accept any JSON and never raise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Head, Message, Options, Part, Reply, Tool, Usage


class Reader(Protocol):
    def head(self, request: Json) -> Head: ...

    def message(self, item: Any) -> Message:
        """One item of the history field. A bare string is a user message."""

    def system(self, value: Any) -> Message:
        """The system field, or one element of it."""

    def tools(self, request: Json) -> list[Tool]:
        """The function tools that the request offers."""

    def reply(self, response: Json) -> Reply: ...


class Assembler(Protocol):
    """Rebuilds the non-streamed response from a stream's events."""

    started: bool  # The model has produced something.

    @property
    def answered(self) -> bool:
        """The answer is whole, though the terminal event may still be to come."""

    def is_terminal(self, name: str, payload: Any) -> bool:
        """Whether a client may stop reading at this event. `payload` is text when it is not JSON."""

    def add(self, name: str, payload: Any) -> None: ...

    def response(self) -> Json: ...


class Renderer(Protocol):
    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json: ...

    def events(self, response: Json) -> Iterator[bytes]:
        """A response made by `response`, as a stream."""

    def error(self, status: int, code: str, message: str) -> Json: ...


class Slot(NamedTuple):
    """Where a tool result lies: `holder[index]`, an object with these two fields."""

    holder: list[Any]
    at: int
    id_field: str
    content_field: str
    text_type: str = "text"


class Editor(Protocol):
    """Changes a decoded request in place. Its history field is a list."""

    def set_system(self, request: Json, text: str) -> None: ...

    def set_text(self, item: Json, text: str) -> bool:
        """Replace a message's text, or else its one tool result. False when it has neither."""

    def add_hint(self, request: Json, text: str) -> None: ...

    def results(self, items: list[Any]) -> list[Slot]: ...

    def reply_items(self, response: Json) -> list[Json]:
        """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        """Remove, from `start` on, reasoning that is valid only after the very text that it followed."""

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        """Remove reasoning that only its own model accepts. Both return how much they removed."""

    def fit(self, request: Json, host: str, foreign: bool) -> None:
        """Meet the rules of that host. `foreign` history came from another provider."""

    def strip_volatile(self, item: Any) -> Any:
        """A history item or system prompt without what known clients change between identical runs."""


class Translator(Protocol):
    def options(self, request: Json, lost: list[str]) -> Options:
        """Adds to `lost` the fields that have no neutral form."""

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        """Adds to `lost` what this dialect cannot say."""


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    endpoint: str  # The path below the API version.
    default_provider: str
    history_field: str
    system_field: str | None
    reader: Reader
    assembler: Callable[[], Assembler]
    renderer: Renderer
    editor: Editor
    translator: Translator
    key_headers: Callable[[str | None], list[tuple[str, str]]]  # What a call needs, given its key if any.
    held_fields: tuple[str, ...] = ()  # Those that make the provider supply, or keep, history.
    volatile_fields: tuple[str, ...] = ()  # Dotted paths that differ between identical runs.

    def history(self, request: Json) -> list[Any]:
        items = request.get(self.history_field)
        return items if isinstance(items, list) else [items] if isinstance(items, str) else []

    def messages(self, request: Json) -> list[Message]:
        """The whole conversation in the request, system prompt first."""
        system = request.get(self.system_field) if self.system_field else None
        opening = [self.reader.system(system)] if system else []
        return [*opening, *map(self.reader.message, self.history(request))]
