"""Titles a session in another thread, so that a caller without an event loop can go on chatting."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor, wait

from forkmind.settings import Settings
from forkmind.spaces.chatting import NO_TITLE_NOTE, add_title
from forkmind.spaces.models import ChatReply
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Dispatcher, run_blocking


class BackgroundTitle:
    """The call that titles a session after its first turn. It starts at once, and `finish` must end it."""

    def __init__(self, settings: Settings, database: Database, key: str | None, reply: ChatReply) -> None:
        self._reply = reply
        self._given_up: Future[None] = Future()
        self._thread = ThreadPoolExecutor(1)
        self._titled = self._thread.submit(run_blocking, settings, database, key, self._ask_until_given_up)

    def finish(self, patience_s: float) -> ChatReply:
        """Wait this long for the title, and then stop the call. Returns the reply as it then stands."""
        try:
            wait([self._titled], patience_s)
        finally:
            self._given_up.set_result(None)
            self._thread.shutdown()
        return self._titled.result()

    async def _ask_until_given_up(self, dispatcher: Dispatcher) -> ChatReply:
        titling = asyncio.create_task(add_title(dispatcher, self._reply))
        asyncio.wrap_future(self._given_up).add_done_callback(lambda _: titling.cancel())
        await asyncio.wait([titling])
        if titling.cancelled():
            notes = [*self._reply.notes, NO_TITLE_NOTE]
            return ChatReply(turn=self._reply.turn, session=self._reply.session, notes=notes)
        return titling.result()
