"""An HTTP client as a `Caller`, over plain ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from types import TracebackType
from typing import Any, Self

from forkmind.capture.call import HangUpError
from forkmind.providers.credentials import Headers

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_WATCH_AFTER_S = 0.05  # An answer that is over sooner is not worth a task.


class HttpCaller:
    """The client of one HTTP request. As a context manager, it raises HangUpError if that client goes away."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._watch: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._hung_up = False

    async def start(self, status: int, headers: Headers) -> None:
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        if chunk or last:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": not last})

    def watching(self) -> Self:
        return self

    def __enter__(self) -> None:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()

        async def interrupt_on_hang_up() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            if task is not None:
                self._hung_up = task.cancel()

        def watch() -> None:
            self._watch = loop.create_task(interrupt_on_hang_up())

        self._watch = loop.call_later(_WATCH_AFTER_S, watch)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._watch:
            self._watch.cancel()
        if kind is not asyncio.CancelledError or not self._hung_up:
            return
        task = asyncio.current_task()
        if task and task.uncancel() == 0:  # Otherwise the server is stopping, and has cancelled the task too.
            raise HangUpError from None
