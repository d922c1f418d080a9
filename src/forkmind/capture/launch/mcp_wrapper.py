"""`forkmind mcp-record`: stands between an MCP client and its stdio server, and shows the tool calls to the run.

The server always runs. Every message passes unchanged, except a call that the run answers in the server's place.
"""

import logging
import os
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BufferedRWPair
from pathlib import Path
from typing import IO, Any

from forkmind.capture.launch.mcp_link import HOST, McpLink, Question, find_link
from forkmind.capture.launch.pipes import write_all
from forkmind.capture.launch.process import run_process
from forkmind.masking.commands import mask_command
from forkmind.masking.names import secrets_in_environment
from forkmind.wire import jsontext

log = logging.getLogger("forkmind")

_RECORDED_METHODS = ("tools/call", "resources/read")
_LAST_OUTPUT_S = 5  # The server may leave a process behind that keeps its output open.


def wrap_server(command: Sequence[str], env: Mapping[str, str], cwd: Path, *, name: str | None = None) -> int:
    """Run an MCP server on our standard input and output. Returns its status, as `run_process` does."""
    link = find_link(env)
    if link is None:
        return run_process(command, env, cwd)

    server_stdin, to_server = os.pipe()
    from_server, server_stdout = os.pipe()
    relay = McpRelay(link, name or default_server_name(command, env), to_client=1, to_server=to_server)
    threading.Thread(target=relay.read_client, args=(_lines_of(os.dup(0)),), daemon=True).start()
    server_reader = threading.Thread(target=relay.read_server, args=(_lines_of(from_server),), daemon=True)
    server_reader.start()
    try:
        return run_process(command, env, cwd, stdin=server_stdin, stdout=server_stdout)
    finally:
        os.close(server_stdin)
        os.close(server_stdout)
        server_reader.join(_LAST_OUTPUT_S)


def default_server_name(command: Sequence[str], env: Mapping[str, str]) -> str:
    """The command without its keys, and without its folders, which differ in a copy and on another machine."""
    masked = mask_command(command, secrets_in_environment(env, set()))
    return " ".join(Path(word).name or word for word in masked)


def _lines_of(descriptor: int) -> IO[bytes]:
    return os.fdopen(descriptor, "rb")


class McpRelay:
    """Passes lines both ways. `read_client` and `read_server` each run on a thread of their own."""

    def __init__(self, link: McpLink, server_name: str, *, to_client: int, to_server: int) -> None:
        self._link = link
        self._server_name = server_name
        self._to_client = to_client
        self._to_server = to_server
        self._writing_to_client = threading.Lock()
        self._open_calls: dict[bytes, BufferedRWPair] = {}  # Each one's connection to the run, by its id as JSON.

    def read_client(self, lines: IO[bytes]) -> None:
        with lines, suppress(OSError):
            for line in lines:
                if answer := self._answer_from_run(_message_in(line)):
                    self._tell_client(answer)
                else:
                    write_all(self._to_server, line)
        os.close(self._to_server)

    def read_server(self, lines: IO[bytes]) -> None:
        with lines, suppress(OSError):
            for line in lines:
                message = _message_in(line)
                if "id" in message and "method" not in message:  # A server's own requests have ids too.
                    self._have_stored(jsontext.dumps(message["id"]), line)
                self._tell_client(line)

    def _answer_from_run(self, message: dict[str, Any]) -> bytes | None:
        """The line that answers this message, or None if it is for the server."""
        if message.get("method") not in _RECORDED_METHODS or "id" not in message:
            return None
        params = jsontext.as_object(message.get("params")).copy()
        params.pop("_meta", None)  # Progress tokens and trace ids, which differ every time.
        question = Question(server=self._server_name, method=message["method"], params=params)
        try:
            with socket.create_connection((HOST, self._link.port)) as connection:
                run = connection.makefile("rwb")  # This keeps the connection open.
            run.write(self._link.token.encode() + jsontext.dumps(question) + b"\n")
            run.flush()
            verdict = run.readline()
        except OSError:
            verdict = b""

        if not verdict:
            log.warning("The run that started this MCP server has ended, so a call is not recorded.")
            return None
        if verdict == b"\n":
            self._open_calls[jsontext.dumps(message["id"])] = run
            return None
        run.close()
        return jsontext.dumps(_message_in(verdict) | {"id": message["id"]}) + b"\n"

    def _have_stored(self, call_id: bytes, response: bytes) -> None:
        if run := self._open_calls.pop(call_id, None):
            with suppress(OSError), run:
                run.write(response.strip() + b"\n")
                run.flush()
                run.read()

    def _tell_client(self, line: bytes) -> None:
        with self._writing_to_client:
            write_all(self._to_client, line)


def _message_in(line: bytes) -> dict[str, Any]:
    """The JSON-RPC message in a line. It is empty if the line is anything else, such as a stray print."""
    try:
        return jsontext.as_object(jsontext.loads_leniently(line))
    except jsontext.NotJsonError:
        return {}
