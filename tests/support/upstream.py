"""A provider on loopback that answers as a test says."""

import json
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import encode

SSE = {"content-type": "text/event-stream"}
DONE = b"data: [DONE]\n\n"


@dataclass
class Seen:
    """A request as the provider received it. Header names are in lower case."""

    method: str
    path: str
    headers: dict
    body: bytes
    connection: socket.socket

    @property
    def json(self):
        return json.loads(self.body)

    def wait_for_hang_up(self):
        """Returns whether the client closes the connection with nothing more sent."""
        self.connection.settimeout(20)
        try:
            return self.connection.recv(1) == b""
        except ConnectionError:
            return True


@dataclass
class Answer:
    """What the provider sends back. With `cut` it hangs up before the body's end."""

    chunks: Iterable[bytes]
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    cut: bool = False


def completion(text="OK", calls=(), **fields):
    """Returns a Chat Completions response. Each of `calls` is an id, a tool's name and its arguments."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for call_id, name, args in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return {"id": "c1", "object": "chat.completion", "model": "m", "choices": [choice], "usage": usage, **fields}


def event(payload):
    return b"data: " + encode(payload) + b"\n\n"


def delta(text=None, finish=None, **fields):
    """Returns one event of a Chat Completions stream."""
    update = fields if text is None else {"content": text, **fields}
    return event({"choices": [{"index": 0, "delta": update, "finish_reason": finish}]})


def says(text="OK"):
    """Returns a script that always answers `text`, streamed if the request asks for that."""

    def answer(seen):
        if b'"stream":true' in seen.body:
            return Answer([delta(text), delta(finish="stop"), DONE], headers=SSE)
        return Answer([encode(completion(text))])

    return answer


def answer_of(case, size=1 << 30):
    """Returns the answer that a file in `tests/cases/wire` holds, in chunks of `size` bytes."""
    body = case["body"].encode()
    chunks = [body[at : at + size] for at in range(0, len(body), size)]
    return Answer(chunks, status=case.get("status", 200), headers=case["headers"], cut=case.get("cut", False))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(method=self.command, path=self.path, headers=headers, body=body, connection=self.connection)
        self.server.seen.append(seen)
        answer = self.server.script(seen)
        chunked = "content-length" not in answer.headers
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if chunked:
            self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in answer.chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if chunked and chunk else chunk)
        self.close_connection = answer.cut
        if chunked and not answer.cut:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_DELETE = serve


class Upstream(ThreadingHTTPServer):
    """The provider. `script` turns each `Seen` request into an `Answer`, and `seen` lists the requests."""

    request_queue_size = 256

    def __init__(self, script=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.reset(script)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self, script=None):
        self.seen = []
        self.script = script or says()

    def always(self, answer):
        self.script = lambda seen: answer if isinstance(answer, Answer) else Answer([encode(answer)])

    def handle_error(self, request, client_address):
        """Tests break connections on purpose."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
