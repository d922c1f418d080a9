"""An upstream's answer, as the recorder reads it."""

from collections import deque
from collections.abc import Iterable
from typing import Protocol

from forkmind.errors import UpstreamError
from forkmind.providers.credentials import Headers
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps


class Answer(Protocol):
    status: int
    headers: Headers

    @property
    def arrived(self) -> bool:
        """The whole body is here, so reading will not wait."""

    @property
    def exhausted(self) -> bool:
        """The body ended cleanly, and all of it has been read."""

    async def read(self) -> bytes:
        """The next bytes, still encoded; empty at the end. Raises UpstreamError when cut."""

    def close(self) -> None: ...


class ReadyAnswer:
    """An answer made in this process."""

    def __init__(self, status: int, headers: Headers, chunks: Iterable[bytes], *, cut: bool = False) -> None:
        self.arrived = not cut
        self.status = status
        self.headers = headers
        self._chunks = deque(filter(None, chunks))

    @property
    def exhausted(self) -> bool:
        return self.arrived and not self._chunks

    async def read(self) -> bytes:
        if not (self._chunks or self.arrived):
            raise UpstreamError("The recorded reply was cut here.")
        return self._chunks.popleft() if self._chunks else b""

    def close(self) -> None:
        self._chunks.clear()


def json_answer(status: int, value: Json, *headers: tuple[str, str]) -> ReadyAnswer:
    body = dumps(value)
    return ReadyAnswer(
        status, [("content-type", "application/json"), ("content-length", str(len(body))), *headers], [body]
    )


def error_answer(dialect: Dialect, status: int, code: str, message: str, *headers: tuple[str, str]) -> ReadyAnswer:
    return json_answer(status, dialect.renderer.error(status, code, f"ForkMind: {message}"), *headers)
