"""Records and reruns a function of the test as if it were a program, which spares starting one."""

import http.client
import json
from types import SimpleNamespace

from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.timetravel.rerun.hooks import hooks_for
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import plan_rerun
from forkmind.wire.dialects import dialect_at, dialect_named
from forkmind.wire.neutral import Text, ToolCall, Usage
from forkmind.wire.replies import read_outcome
from tests.support import encode, system, user
from tests.support.strict import PATHS
from tests.support.upstream import SSE, Answer


class RefusedError(Exception):
    pass


class Reruns:
    """A program is a function of `ask(dialect, request)`, which gives the response."""

    def __init__(self, settings, database, upstream):
        self.settings = settings
        self.database = database
        self.upstream = upstream
        upstream.script = self._call_a_tool

    def _call_a_tool(self, seen):
        number = len(self.upstream.seen)
        parts = [Text(f"This is reply number {number} of the scripted model."), ToolCall(f"call_{number}", "look", {})]
        if not seen.json.get("tools"):
            parts.pop()
        renderer = dialect_at(seen.path).renderer
        response = renderer.response(f"r{number}", "m", parts, Usage(input=5, output=2))
        if seen.json.get("stream"):
            return Answer(list(renderer.events(response)), headers=SSE)
        return Answer([encode(response)])

    def record(self, program):
        self._execute(program, "base", [])

    def rerun(self, program, run="base", **options):
        options = RerunOptions(**options)
        plan = plan_rerun(self.settings, self.database, run, ["true"], self.settings.store_dir, options)
        hooks = hooks_for(plan, options.edit, plan.cwd)
        sent_before = len(self.upstream.seen)
        run_id = self._execute(program, None, hooks.in_order)
        playback = hooks.playback
        return SimpleNamespace(
            run=run_id,
            served=[recorded.meta.step for recorded in playback.served],
            drift=playback.drift,
            misses=playback.misses,
            live=[seen.json for seen in self.upstream.seen[sent_before:]],
        )

    def _execute(self, program, name, hooks):
        run = new_run(name, ["true"], str(self.settings.store_dir))
        with embedded_proxy(self.settings, self.database, run, {}, hooks) as proxy:
            connection = http.client.HTTPConnection(proxy.url.removeprefix("http://"))

            def ask(dialect, request):
                connection.request("POST", PATHS[dialect], json.dumps(request), {"anthropic-version": "2023-06-01"})
                reply = connection.getresponse()
                body = reply.read()
                if reply.status != 200:
                    raise RefusedError(body)
                assert reply.getheader("content-type").startswith("text/event-stream") == bool(request.get("stream"))
                return read_outcome(dialect_named(dialect), body, 200, "clean", "").response

            try:
                program(ask)
            except RefusedError:
                pass
            finally:
                connection.close()
        return run.id


def agent(dialect, observations, *, task="Go.", prompt="Be careful.", tools=True, examples=(), held=None, **fields):
    """A program that reports each observation after a reply: as a tool's result, or without tools as the user."""

    def program(ask):
        wire = dialect_named(dialect)
        request = {"model": "m", **fields}
        history = [*examples, user(task)]
        if wire.system_field:
            request[wire.system_field] = prompt
        else:
            history.insert(0, system(prompt))
        if tools:
            request["tools"] = [_TOOL[dialect]]
        if held == "conversation":
            request["conversation"] = "conv_1"
        for observation in [*observations, None]:
            response = ask(dialect, {**request, wire.history_field: history})
            program.replies.append(wire.reader.reply(response).parts)
            calls = [part for part in program.replies[-1] if isinstance(part, ToolCall)]
            added = [_result(dialect, call.id, observation) for call in calls] or [user(observation)]
            history = added if held else [*history, *wire.editor.reply_items(response), *added]
            if held == "previous_response_id":
                request[held] = response["id"]

    program.replies = []
    return program


_TOOL = {
    "chat": {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}},
    "responses": {"type": "function", "name": "look", "parameters": {"type": "object"}},
    "messages": {"name": "look", "input_schema": {"type": "object"}},
}


def _result(dialect, call_id, text):
    if dialect == "chat":
        return {"role": "tool", "tool_call_id": call_id, "content": text}
    if dialect == "responses":
        return {"type": "function_call_output", "call_id": call_id, "output": text}
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])


def in_turn(*programs):
    return lambda ask: [program(ask) for program in programs]


# Each dialect, and each way in which a provider holds the history.
CLIENTS = [
    ("chat", None),
    ("messages", None),
    ("responses", None),
    ("responses", "previous_response_id"),
    ("responses", "conversation"),
]
