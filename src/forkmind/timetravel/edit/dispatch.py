"""Sending drafts, from a server's event loop or from code that has none."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from forkmind.capture.call import Call, Caller, NoCaller
from forkmind.capture.recorder.commit import price
from forkmind.capture.recorder.sender import Sender
from forkmind.history.models import Model, Turn
from forkmind.history.read.nodes import turn_of
from forkmind.history.records import NewAttempt
from forkmind.providers.keys import GENERAL_KEY, Keys
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.destination import Destination

_Result = TypeVar("_Result")


class Branch(Model, frozen=True):
    """One call that a fork or a replay made."""

    name: str | None
    node_id: str
    attempt_id: str
    provider: str
    model: str | None
    status: int | None
    cost: float | None
    duration_ms: float | None
    turn: Turn


@dataclass(frozen=True)
class Dispatcher:
    settings: Settings
    database: Database
    sender: Sender
    keys: Keys

    async def send(
        self, to: Destination, call: Call, name: str | None, notes: list[str], caller: Caller | None = None
    ) -> tuple[NewAttempt, Branch]:
        made = await self.sender.send(call, caller or NoCaller())
        price(made)
        meta = made.meta
        notes += call.notes
        if meta.status in (401, 403) and not to.has_key:
            variable = to.provider.key_env
            remedy = f"Give --key, or set {variable}." if variable else f"Give --key, or {GENERAL_KEY} with --upstream."
            notes.append(f"No key was sent to {to.provider.upstream}. {remedy}")
        model, turn = made.request.head.model, turn_of(made.outcome)
        facts = (meta.provider, model, meta.status, meta.cost, meta.duration_ms)
        return made, Branch(name, made.node_id, meta.id, *facts, turn)


def run_blocking(
    settings: Settings, database: Database, key: str | None, work: Callable[[Dispatcher], Awaitable[_Result]]
) -> _Result:
    """Works inside a running event loop too, as in a notebook."""
    results: list[_Result] = []  # Not returned through asyncio.run, which may take its repr.

    async def main() -> None:
        sender = Sender(settings, database)
        try:
            results.append(await work(Dispatcher(settings, database, sender, Keys(key))))
        finally:
            await sender.close()

    if _loop_is_running():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, main()).result()
    else:
        asyncio.run(main())
    return results[0]


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
