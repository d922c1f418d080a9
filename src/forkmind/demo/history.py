"""The demo's history, made by running its agent through the real recorder."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from msgspec.structs import replace

from forkmind.capture.call import Call, Labels, NoCaller
from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.capture.recorder.sender import Sender
from forkmind.demo import file_server, incident, script
from forkmind.history.clock import now_us
from forkmind.history.read.tags import set_tag
from forkmind.history.records import NewAttempt
from forkmind.providers import cleanup_model
from forkmind.providers.answer import Answer, error_answer, rendered_answer
from forkmind.providers.registry import MOCK_URL, Provider
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Head, Message, Options, Role, Text, Tool, ToolCall, ToolResult, Usage, calls_in

_MOCK = Provider(name="mock", url=MOCK_URL)
_MOCK_ANTHROPIC = Provider(name="mock-anthropic", url=MOCK_URL, dialect="messages")
_EDITING_STEP = 3  # The agent runs the tests, reads the file, and then edits it.


async def record_history(settings: Settings, database: Database) -> None:
    """Record a wasteful run, a review, a failed fix, forks of its wrong step, and the cleanup of a disk."""
    async with _recorded_run(settings, database, "slow-checkout", exit_code=0) as agent:
        await agent.look_into_incident()

    async with _recorded_run(settings, database, "review-patch", exit_code=0) as agent:
        await agent.ask(_MOCK_ANTHROPIC, [_text_message("user", script.REVIEW)], Options(model="mock-reviewer"))

    async with _recorded_run(settings, database, "fix-paging", exit_code=1) as agent:
        failed_steps = await agent.work([_text_message("system", script.SYSTEM), _text_message("user", script.TASK)])
    wrong_step = failed_steps[_EDITING_STEP - 1]

    async with _recorded_run(settings, database, "fix-paging-with-hint", exit_code=0) as agent:
        other_model = replace(script.OPTIONS, model="mock-reviewer")
        await agent.ask(_MOCK_ANTHROPIC, wrong_step.messages, other_model, fork_of=wrong_step.node_id)
        with_hint = [*wrong_step.messages, _text_message("system", script.HINT)]
        winning_steps = await agent.work(with_hint, fork_of=wrong_step.node_id)

    set_tag(database, "failed-fix", failed_steps[-1].node_id)
    set_tag(database, "winning-fix", winning_steps[-1].node_id)

    async with _recorded_run(settings, database, "cleanup", exit_code=0) as agent:
        cleanup_steps = await agent.clean_up()
    set_tag(database, "deletes-invoices", cleanup_steps[-2].node_id)


def _text_message(role: Role, text: str) -> Message:
    return Message(role, (Text(text),))


def _tokens_in(messages: list[Message], options: Options) -> int:
    return len(dumps(CHAT.translator.request(messages, options, []))) // 4


class _AgentStep(NamedTuple):
    """One call of the agent: the messages that it sent, and the node that they became."""

    messages: list[Message]
    node_id: str


class _DemoAgent:
    """An agent whose model and tools are scripted. Its calls are one run."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._step_numbers = itertools.count(1)

    async def ask(
        self,
        provider: Provider,
        messages: list[Message],
        options: Options,
        *,
        answer: Answer | None = None,
        fork_of: str | None = None,
    ) -> NewAttempt:
        """Make one call, and record it. An `answer` takes the place of the mock's."""
        dialect = dialect_named(provider.dialect)
        body = dumps(dialect.translator.request(messages, options, []))
        path = dialect.paths.make(Head(model=options.model))
        labels = Labels(step=next(self._step_numbers), fork_of=fork_of)
        call = Call(dialect=dialect, provider=provider, path=path, body=body, labels=labels, answer=answer)
        return await self._sender.send(call, NoCaller())

    async def work(self, messages: list[Message], fork_of: str | None = None) -> list[_AgentStep]:
        """Work on the paging bug. With `fork_of`, the first call is a fork of that node."""
        edits: list[Json] = []
        return await self._tool_loop(
            messages, script.OPTIONS, lambda call: script.run_tool(call, edits), fork_of=fork_of, retries=not fork_of
        )

    async def clean_up(self) -> list[_AgentStep]:
        """Free the pretend file server's disk."""
        server = file_server.FileServer()
        tools = tuple(Tool(name, text, file_server.PARAMETERS) for name, text in file_server.TOOLS.items())
        options = Options(model=cleanup_model.MODEL, tools=tools)
        messages = [_text_message("system", file_server.SYSTEM), _text_message("user", file_server.TASK)]
        return await self._tool_loop(messages, options, lambda call: server.run_tool(call.name, call.args["path"]))

    async def look_into_incident(self) -> None:
        """Find out why checkout is slow. Only the tools come before the clock, so only they are reported as cached."""
        options = incident.OPTIONS
        for index, (messages, reply) in enumerate(incident.exchanges()):
            cached = _tokens_in([], options) if index else 0
            usage = Usage(input=_tokens_in(messages, options), output=20, cached=cached)
            response = CHAT.renderer.response(f"incident{index}", options.model or "", reply, usage)
            await self.ask(_MOCK, messages, options, answer=rendered_answer(CHAT, response, stream=False))

    async def _tool_loop(
        self,
        messages: list[Message],
        options: Options,
        run_tool: Callable[[ToolCall], str],
        *,
        fork_of: str | None = None,
        retries: bool = False,
    ) -> list[_AgentStep]:
        """Run the loop to its end. With `retries` the second call fails once, so that there is a retry to look at."""
        steps: list[_AgentStep] = []
        while True:
            if retries and len(steps) == 1:
                refusal = error_answer(CHAT, 429, "rate_limit", "The mock is pretending to be rate limited.")
                await self.ask(_MOCK, messages, options, answer=refusal)
            attempt = await self.ask(_MOCK, messages, options, fork_of=None if steps else fork_of)
            steps.append(_AgentStep(messages, attempt.node_id))

            reply_parts = attempt.outcome.reply.parts
            results = []
            for call in calls_in(reply_parts):
                output = run_tool(call)
                results.append(ToolResult(call.id, (Text(output),)))
            if not results:
                return steps
            messages = [*messages, Message("assistant", reply_parts), Message("tool", tuple(results))]


@asynccontextmanager
async def _recorded_run(
    settings: Settings, database: Database, name: str, *, exit_code: int
) -> AsyncIterator[_DemoAgent]:
    run = new_run(name, [], "")
    sender = Sender(settings, database, run.id)
    sender.client.mock_script = script.reply
    try:
        yield _DemoAgent(sender)
    finally:
        sender.recorder.save_run(replace(run, ended_us=now_us(), exit_code=exit_code))
        await sender.close()
