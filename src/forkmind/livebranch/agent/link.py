"""Talking to a supervisor: one line of JSON each way, on loopback, with its token."""

import json
import os
import socket
from typing import Any, NamedTuple

from forkmind.errors import ForkMindError, InputError

LINK = "FORKMIND_LIVE"
RUN = "FORKMIND_RUN"


class BranchError(ForkMindError):
    """The process cannot be branched here. It has not been forked, and can go on."""

    http_status = 409
    title = "cannot branch"


class Link(NamedTuple):
    port: int
    token: str
    folder: str  # Made when it is first needed.

    def __str__(self) -> str:
        return f"{self.port}:{self.token}:{self.folder}"

    @staticmethod
    def parse(text: str) -> "Link":
        port, token, folder = text.split(":", 2)
        return Link(int(port), token, folder)

    @staticmethod
    def of_this_process() -> "Link | None":
        return Link.parse(os.environ[LINK]) if os.environ.get(LINK) else None

    def wanted_file(self, agent: str) -> str:
        """Exists while a snapshot of that agent is wanted, so that a safe point costs one stat."""
        return f"{self.folder}/wanted-{agent}"

    def send(self, op: str, **fields: Any) -> socket.socket:
        connection = socket.socket()
        try:
            connection.settimeout(None)
            connection.connect(("127.0.0.1", self.port))
            connection.sendall(json.dumps({"token": self.token, "op": op, **fields}).encode() + b"\n")
        except OSError as error:
            connection.close()
            raise _gone() from error
        return connection

    def call(self, op: str, **fields: Any) -> Any:
        try:
            with self.send(op, **fields) as connection, connection.makefile("rb") as stream:
                answer = json.loads(stream.readline())
        except (OSError, ValueError) as error:
            raise _gone() from error
        if "error" in answer:
            raise (InputError if answer["input"] else BranchError)(answer["error"])
        return answer["result"]


def _gone() -> BranchError:
    return BranchError("The agent's supervisor has ended, and its snapshots with it. Start the agent again.")
