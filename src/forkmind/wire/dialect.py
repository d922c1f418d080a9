"""The interface that every dialect implements. Readers accept any JSON and never raise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Head, Message, Part, Reply, Tool, Usage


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

    def history(self, request: Json) -> list[Any]:
        items = request.get(self.history_field)
        return items if isinstance(items, list) else [items] if isinstance(items, str) else []

    def messages(self, request: Json) -> list[Message]:
        """The whole conversation in the request, system prompt first."""
        system = request.get(self.system_field) if self.system_field else None
        opening = [self.reader.system(system)] if system else []
        return [*opening, *map(self.reader.message, self.history(request))]
