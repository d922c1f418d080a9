"""Long work for a request, which is cancelled when the request's client goes away or its token ends.

    result = await while_connected(request, draft(dispatcher, ...))      One answer, at the end.
    return event_stream(lambda emit: run_and_report(dispatcher, emit))   Server-sent events, as they happen.
    result = await while_token_lasts(request, run_tests(...))            It goes on without its client.

Read the body first. A cancelled call is closed upstream, and is recorded as far as it got.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse

from forkmind.capture.call import CANCELLED_BY_USER
from forkmind.errors import ForkMindError
from forkmind.history.models import Model
from forkmind.server.route_support import Problem, has_token_ended
from forkmind.wire.jsontext import dumps

_Result = TypeVar("_Result")

Emit = Callable[[object], None]

_TOKEN_POLL_S = 0.1


class _Failure(Model, frozen=True):
    """The last event of a stream whose work failed."""

    problem: Problem


async def while_connected(request: Request, work: Coroutine[Any, Any, _Result]) -> _Result:
    """Return what `work` returns, unless the client goes away first."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    return await _until(hang_up, work)


async def while_token_lasts(request: Request, work: Coroutine[Any, Any, _Result]) -> _Result:
    """Return what `work` returns, unless the request's token ends first."""

    async def end_of_token() -> None:
        while not has_token_ended(request):  # noqa: ASYNC110
            await asyncio.sleep(_TOKEN_POLL_S)

    return await _until(end_of_token, work)


async def _until(wait_for_end: Callable[[], Awaitable[None]], work: Coroutine[Any, Any, _Result]) -> _Result:
    working = asyncio.create_task(work)

    async def cancel_at_end() -> None:
        await wait_for_end()
        working.cancel(CANCELLED_BY_USER)

    watching = asyncio.create_task(cancel_at_end())
    try:
        return await working
    except asyncio.CancelledError:
        if not watching.done():  # The server is stopping.
            raise
        raise ForkMindError("The request was cancelled. Send it again, and wait for the answer.") from None
    finally:
        watching.cancel()


def event_stream(work: Callable[[Emit], Coroutine[Any, Any, None]]) -> StreamingResponse:
    """Send each event that `work` emits from the event loop. If it fails, the last event has a `problem`."""

    async def lines() -> AsyncIterator[bytes]:
        events: asyncio.Queue[object] = asyncio.Queue()  # None marks the end.
        working = asyncio.create_task(work(events.put_nowait))
        working.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield _line(event)
            working.result()
        except ForkMindError as error:
            yield _line(_Failure(Problem(error.title, str(error))))
        finally:
            working.cancel(CANCELLED_BY_USER)

    return StreamingResponse(lines(), media_type="text/event-stream")


def _line(event: object) -> bytes:
    return b"data: %s\n\n" % dumps(event)
