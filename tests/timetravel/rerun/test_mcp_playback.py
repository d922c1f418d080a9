"""`forkmind mcp-record`: a wrapped server's tool calls are recorded in a run, and served in a rerun."""

import json
import os
import socket
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from forkmind.capture.launch.companions import Launch
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.mcp_link import find_link
from forkmind.capture.launch.mcp_recorder import McpRecorder
from forkmind.capture.launch.mcp_wrapper import McpRelay, default_server_name
from forkmind.history.read.other_calls import other_calls_of
from forkmind.store.database import Database
from forkmind.timetravel.rerun.mcp_playback import McpPlayback
from forkmind.timetravel.rerun.remedies import remedies_for
from forkmind.timetravel.volatile_text import TextMasker
from tests.support import encode
from tests.support.sandbox import CURL

AGENTS = Path(__file__).with_name("agents")


class Wrapped:
    """A relay in this process. The test plays both the client and the server."""

    def __init__(self, link, name):
        self.link = link
        self.client, relays_client = socket.socketpair()
        self.server, relays_server = socket.socketpair()
        self._sockets = [self.client, self.server, relays_client, relays_server]
        relay = McpRelay(link, name, to_client=relays_client.fileno(), to_server=os.dup(relays_server.fileno()))
        self._threads = [
            threading.Thread(target=relay.read_client, args=(relays_client.makefile("rb"),)),
            threading.Thread(target=relay.read_server, args=(relays_server.makefile("rb"),)),
        ]
        for thread in self._threads:
            thread.start()

    def ask(self, call_id, **arguments):
        params = {"name": "weather", "arguments": arguments, "_meta": {"progressToken": call_id}}
        self.client.sendall(encode({"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params}) + b"\n")

    def answer(self, call_id, result):
        self.server.sendall(encode({"jsonrpc": "2.0", "id": call_id, "result": result}) + b"\n")

    def call_through(self, call_id, result, **arguments):
        """Makes a call that must reach the server, and returns what the client gets."""
        self.ask(call_id, **arguments)
        assert next_message(self.server)["id"] == call_id
        self.answer(call_id, result)
        return next_message(self.client)

    def close(self):
        self.client.shutdown(socket.SHUT_WR)
        self.server.shutdown(socket.SHUT_WR)
        for thread in self._threads:
            thread.join()
        for end in self._sockets:
            end.close()


def next_line(end):
    end.settimeout(20)
    with end.makefile("rb", buffering=0) as lines:
        return lines.readline()


def next_message(end):
    return json.loads(next_line(end))


@pytest.fixture
def database(box):
    with closing(Database(box.store)) as opened:
        yield opened


@pytest.fixture
def wrapped_in(box, database):
    """Makes a run with this companion, and gives a wrapped server in it."""

    @contextmanager
    def wrap(companion, name="server"):
        launch = Launch(run=new_run(None, [], ""), command=[], env={}, cwd=box.dir)
        with (
            embedded_proxy(box.settings(), database, launch.run, {}) as proxy,
            companion.around(launch, proxy),
            closing(Wrapped(find_link(launch.env), name)) as wrapped,
        ):
            wrapped.calls = lambda: other_calls_of(database, launch.run.id)
            yield wrapped

    return wrap


@pytest.fixture
def recorded(wrapped_in):
    """Two calls, which the server answered in the other order."""
    with wrapped_in(McpRecorder()) as wrapped:
        for call_id, town in enumerate(["Oslo", "Cairo"]):
            wrapped.ask(call_id, town=town, day="day-1")
            next_line(wrapped.server)
        for call_id, result in [(1, "hot"), (0, "cold")]:
            wrapped.answer(call_id, result)
            next_line(wrapped.client)
    return wrapped.calls()


def playback(recorded, *, offline=True, live_from=None, patterns=()):
    masker = TextMasker(patterns=patterns, folders=[], start_times_us=[], rewrite=str)
    return McpPlayback(recorded, masker, offline=offline, live_from=live_from, on_refusal=lambda key: None)


def test_a_miss_proposes_the_mask_for_a_clock(wrapped_in):
    with wrapped_in(McpRecorder()) as recording:
        recording.call_through(0, "cold", at="10:15:00")
    missing = playback(recording.calls())
    with wrapped_in(missing) as wrapped:
        wrapped.ask(0, at="11:30:07")
        assert "error" in next_message(wrapped.client)
    (remedy,) = remedies_for(missing.misses, unrestored_files=[], has_web_calls=False)
    with wrapped_in(playback(recording.calls(), patterns=remedy.values)) as wrapped:
        wrapped.ask(0, at="12:45:59")
        assert next_message(wrapped.client)["result"] == "cold"


def test_a_call_is_served_by_its_arguments_under_the_new_id(wrapped_in, recorded):
    with wrapped_in(playback(recorded)) as wrapped:
        wrapped.ask("seven", day="day-1", town="Cairo")
        assert next_message(wrapped.client) == {"jsonrpc": "2.0", "id": "seven", "result": "hot"}
    assert wrapped.calls()[0].meta.served_from == recorded[1].meta.id


def test_masks_apply_to_arguments(wrapped_in, recorded):
    with wrapped_in(playback(recorded, patterns=[r"day-\d"])) as wrapped:
        wrapped.ask(1, town="Oslo", day="day-2")
        assert next_message(wrapped.client)["result"] == "cold"


@pytest.mark.parametrize(
    ("name", "town", "reason"), [("server", "Lima", "with these arguments"), ("other", "Oslo", "named 'other'")]
)
def test_a_miss_is_refused_offline(wrapped_in, recorded, name, town, reason):
    with wrapped_in(playback(recorded), name) as wrapped:
        wrapped.ask(1, town=town, day="day-1")
        assert reason in next_message(wrapped.client)["error"]["message"]
    assert wrapped.calls()[0].meta.unsent


def test_after_a_miss_online_the_server_answers_the_rest(wrapped_in, recorded):
    with wrapped_in(playback(recorded, offline=False)) as wrapped:
        wrapped.call_through(1, "mild", town="Lima")
        assert wrapped.call_through(2, "thawing", town="Oslo", day="day-1")["result"] == "thawing"


def test_a_live_rerun_asks_the_server(wrapped_in, recorded):
    with wrapped_in(playback(recorded, offline=False, live_from=1)) as wrapped:
        assert wrapped.call_through(1, "thawing", town="Oslo", day="day-1")["result"] == "thawing"


@pytest.mark.parametrize("line", [b"\xff not JSON\n", b'{ "id": 1, "method": "roots/list" }\r\n', b'{"method":[]}\n'])
def test_other_lines_pass_unchanged_during_a_call(wrapped_in, line):
    with wrapped_in(McpRecorder()) as wrapped:
        wrapped.ask(1)
        next_line(wrapped.server)
        wrapped.client.sendall(line)
        assert next_line(wrapped.server) == line
        wrapped.server.sendall(line)
        assert next_line(wrapped.client) == line
    (call,) = wrapped.calls()
    assert call.meta.ending == "hangup"
    assert not call.meta.has_answer


def test_the_run_takes_no_call_without_its_token(wrapped_in):
    with wrapped_in(McpRecorder()) as wrapped, socket.create_connection(("127.0.0.1", wrapped.link.port)) as stranger:
        stranger.sendall(b"0" * len(wrapped.link.token))
        assert next_line(stranger) == b""


def test_a_servers_name_has_no_folder_and_no_key():
    command = ["/opt/venv/bin/python", "/work/server.py", "--api-key", "not-to-be-stored"]
    assert default_server_name(command, {}) == "python server.py --api-key {{redacted}}"


def test_outside_a_run_the_server_simply_runs(box):
    done = box.cli("mcp-record", "--", "sh", "-c", "cat; exit 3", stdin=b"anything", code=3)
    assert done.out == "anything"
    assert done.err == ""
    assert not box.store.exists()


def test_the_real_clients_calls_are_recorded_and_served(box):
    program = f"{CURL} >/dev/null && {sys.executable} {AGENTS}/mcp_client.py {sys.executable} {AGENTS}/mcp_server.py"
    recorded = box.cli("run", "--", "sh", "-c", program).out
    assert len(set(recorded.split())) == 2
    rerun = box.cli("rerun", "last", "--offline", "--strict")
    assert rerun.out == recorded
    assert "2 MCP calls served" in rerun.err
    assert len((box.dir / "calls.log").read_text().splitlines()) == 2


def test_a_refused_call_fails_the_rerun_though_the_program_goes_on(box):
    wrapped = ("forkmind", "mcp-record", "--", sys.executable, AGENTS / "mcp_server.py")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "weather"}}
    box.cli("run", "--", "sh", "-c", CURL)
    report = json.loads(
        box.cli("rerun", "last", "--offline", "--json", "--", *wrapped, stdin=encode(call) + b"\n", code=1).out
    )
    assert report["exitCode"] == 0
    assert report["refused"] == 1
    assert "An MCP call was refused" in report["failure"]
    assert not (box.dir / "calls.log").exists()
