"""Sending prepared requests, from a server's event loop or from code that has none."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from forkmind.access.authors import own_author
from forkmind.capture.call import Call, Caller, NoCaller
from forkmind.capture.recorder.commit import price
from forkmind.capture.recorder.sender import Sender
from forkmind.history.models import Model, Turn
from forkmind.history.read.nodes import turn_of
from forkmind.history.read.refs import attempt_ref
from forkmind.history.records import NewAttempt
from forkmind.providers.keys import GENERAL_KEY, Keys
from forkmind.providers.sdks import AZURE_SDK
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.destination import Destination
from forkmind.timetravel.edit.rules.refusals import refused_parameter
from forkmind.wire.endpoints import AZURE_PREFIX

_Result = TypeVar("_Result")


class Branch(Model, frozen=True):
    """One call that a fork or a replay made. `ref` names its attempt, as `ID@N`."""

    name: str | None
    node_id: str
    attempt_id: str
    provider: str
    model: str | None
    status: int | None
    cost: float | None
    duration_ms: float | None
    turn: Turn
    refused_parameter: str | None = None  # The one that the provider's error names, if the call could do without it.
    ref: str = ""


@dataclass(frozen=True, kw_only=True)
class Dispatcher:
    """Sends the calls that ForkMind makes itself, with one user's settings and keys, and records them."""

    settings: Settings
    database: Database
    sender: Sender
    keys: Keys

    async def send(
        self, destination: Destination, call: Call, name: str | None, notes: list[str], caller: Caller | None = None
    ) -> tuple[NewAttempt, Branch]:
        """Send a call as the branch `name`. What the user should be told is added to `notes`."""
        attempt = await self.sender.send(call, caller or NoCaller())
        price(attempt, self.settings.prices)
        meta = attempt.meta
        notes.extend(call.notes)
        if meta.status in (401, 403) and not destination.has_key:
            notes.append(_missing_key_note(destination))
        branch = Branch(
            name=name,
            node_id=attempt.node_id,
            attempt_id=meta.id,
            provider=meta.provider,
            model=attempt.request.head.model,
            status=meta.status,
            cost=meta.cost,
            duration_ms=meta.duration_ms,
            turn=turn_of(attempt.outcome),
            refused_parameter=refused_parameter(attempt),
            ref=await asyncio.to_thread(self.ref_of, attempt.node_id, meta.id),
        )
        return attempt, branch

    def ref_of(self, node_id: str, attempt_id: str) -> str:
        """An attempt's ref as it stands. Its number grows when a call that started before it is stored after it."""
        with self.database.read() as connection:
            return attempt_ref(connection, node_id, attempt_id)


def _missing_key_note(destination: Destination) -> str:
    provider = destination.provider
    if destination.received:
        remedy = "Someone else chose that upstream. To use your key, name a provider or an upstream, or give a key."
    elif destination.path.startswith(AZURE_PREFIX):
        remedy = f"Give a key, or set {AZURE_SDK.key_variable}, with this endpoint in {AZURE_SDK.url_variable}."
    elif provider.key_env:
        remedy = f"Give a key, or set {provider.key_env}."
    else:
        remedy = f"Give a key, or set {GENERAL_KEY} and name the upstream."
    return f"No key was sent to {provider.upstream}. {remedy}"


def run_blocking(
    settings: Settings, database: Database, key: str | None, work: Callable[[Dispatcher], Awaitable[_Result]]
) -> _Result:
    """Run `work` with a dispatcher of its own, and wait for it. A loop may be running, as in a notebook."""
    results: list[_Result] = []  # Not returned through asyncio.run, which may take its repr.

    async def main() -> None:
        sender = Sender(settings, database, author=own_author(settings, database))
        dispatcher = Dispatcher(settings=settings, database=database, sender=sender, keys=Keys(key))
        try:
            results.append(await work(dispatcher))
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
