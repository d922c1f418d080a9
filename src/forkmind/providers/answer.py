"""An upstream's answer, as the recorder reads it."""

from collections import deque
from collections.abc import Iterable
from typing import Protocol

from forkmind.errors import UpstreamError
from forkmind.providers.credentials import Headers
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps


class Answer(Protocol):
    """An HTTP response whose head has arrived, and whose body is read piece by piece."""

    status: int
    headers: Headers

    @property
    def arrived(self) -> bool:
        """Whether the whole body is here, so reading will not wait."""

    @property
    def exhausted(self) -> bool:
        """Whether the body ended cleanly, and all of it has been read."""

    async def read(self) -> bytes:
        """The next bytes, still encoded; empty at the end. Raises UpstreamError when cut."""

    def close(self) -> None: ...


class ReadyAnswer:
    """An answer made in this process. One that is `cut` breaks off after its chunks, as a recorded reply did."""

    def __init__(self, status: int, headers: Headers, chunks: Iterable[bytes], *, cut: bool = False) -> None:
        self.arrived = not cut
        self.status = status
        self.headers = headers
        self._chunks = deque(filter(None, chunks))

    @property
    def exhausted(self) -> bool:
        return self.arrived and not self._chunks

    async def read(self) -> bytes:
        if self._chunks:
            return self._chunks.popleft()
        if not self.arrived:
            raise UpstreamError("The recorded reply was cut here.")
        return b""

    def close(self) -> None:
        self._chunks.clear()


def json_answer(status: int, value: Json | list[Json], *headers: tuple[str, str]) -> ReadyAnswer:
    body = dumps(value)
    all_headers = [("content-type", "application/json"), ("content-length", str(len(body))), *headers]
    return ReadyAnswer(status, all_headers, [body])


def rendered_answer(dialect: Dialect, response: Json, *, stream: bool, query: str = "") -> ReadyAnswer:
    """A response that the dialect's renderer made, whole or in the kind of stream that the query asks for."""
    if stream and dialect.streams_arrays and dialect.stream_query not in query.split("&"):
        return json_answer(200, [response])
    if stream:
        return ReadyAnswer(200, [("content-type", dialect.framing.content_type)], dialect.renderer.events(response))
    return json_answer(200, response)


def error_answer(dialect: Dialect, status: int, code: str, message: str, *headers: tuple[str, str]) -> ReadyAnswer:
    """An error of ForkMind's own, in the form that the dialect's SDKs understand."""
    return json_answer(status, dialect.renderer.error(status, code, f"ForkMind: {message}"), *headers)
