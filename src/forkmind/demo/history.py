"""The demo's history, made by running its agent through the real recorder."""

import copy
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from forkmind.capture.call import Call, Labels, NoCaller
from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.capture.recorder.sender import Sender
from forkmind.demo import script
from forkmind.history.clock import now_us
from forkmind.history.read.tags import set_tag
from forkmind.history.records import NewAttempt
from forkmind.providers.answer import error_answer
from forkmind.providers.registry import MOCK_URL, Provider
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Head, Message, Options, Text, ToolResult, calls_in

_MOCK = Provider("mock", MOCK_URL)
_SECOND = Provider("mock-anthropic", MOCK_URL, "messages")
_FIX_STEP = 3


class _Agent:
    def __init__(self, sender: Sender) -> None:
        self._sender, self._steps = sender, itertools.count(1)

    async def ask(
        self,
        provider: Provider,
        messages: list[Message],
        options: Options,
        *,
        busy: bool = False,
        fork_of: str | None = None,
    ) -> NewAttempt:
        dialect = dialect_named(provider.dialect)
        body = dumps(dialect.translator.request(messages, options, []))
        path = dialect.paths.make(Head(model=options.model))
        labels = Labels(step=next(self._steps), fork_of=fork_of)
        call = Call(dialect=dialect, provider=provider, path=path, body=body, labels=labels)
        if busy:
            call.answer = error_answer(CHAT, 429, "rate_limit", "The mock is pretending to be rate limited.")
        return await self._sender.send(call, NoCaller())

    async def work(self, messages: list[Message], fork_of: str | None = None) -> list[tuple[list[Message], str]]:
        """Runs the tool loop to its end. Returns each step's history and node."""
        steps: list[tuple[list[Message], str]] = []
        edits: list[Json] = []
        while True:
            if len(steps) == 1 and not fork_of:
                await self.ask(_MOCK, messages, script.OPTIONS, busy=True)
            made = await self.ask(_MOCK, messages, script.OPTIONS, fork_of=None if steps else fork_of)
            steps.append((copy.copy(messages), made.node_id))
            if not (calls := calls_in(made.outcome.reply.parts)):
                return steps
            results = tuple(ToolResult(call.id, (Text(script.run_tool(call, edits)),)) for call in calls)
            messages = [*messages, Message("assistant", made.outcome.reply.parts), Message("tool", results)]


@asynccontextmanager
async def _run(settings: Settings, database: Database, name: str, exit_code: int) -> AsyncIterator[_Agent]:
    run = new_run(name, [], "")
    sender = Sender(settings, database, run.id)
    sender.client.mock_script = script.mind
    try:
        yield _Agent(sender)
    finally:
        sender.recorder.save_run(replace(run, ended_us=now_us(), exit_code=exit_code))
        await sender.close()


async def record_history(settings: Settings, database: Database) -> None:
    async with _run(settings, database, "review-patch", 0) as agent:
        await agent.ask(_SECOND, [Message("user", (Text(script.REVIEW),))], Options(model="mock-reviewer"))
    async with _run(settings, database, "fix-paging", 1) as agent:
        failed = await agent.work([Message("system", (Text(script.SYSTEM),)), Message("user", (Text(script.TASK),))])
    history, wrong_turn = failed[_FIX_STEP - 1]
    async with _run(settings, database, "fix-paging-with-hint", 0) as agent:
        await agent.ask(_SECOND, history, replace(script.OPTIONS, model="mock-reviewer"), fork_of=wrong_turn)
        won = await agent.work([*history, Message("system", (Text(script.HINT),))], fork_of=wrong_turn)
    set_tag(database, "failed-fix", failed[-1][1])
    set_tag(database, "winning-fix", won[-1][1])
