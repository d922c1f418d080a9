"""Talking to a supervisor: one line of JSON each way, on loopback, with its token."""

import json
import os
import socket
from typing import Any, NamedTuple, TypedDict

from forkmind.errors import ForkMindError, InputError

# The environment variables of a supervised agent.
LINK = "FORKMIND_LIVE"  # How to reach its supervisor.
RUN = "FORKMIND_RUN"  # The id of its run, which is its own id too.
OWN_BRANCH = "FORKMIND_BRANCH"  # A child's name and proxy ports, as JSON.
WORKSPACE = "FORKMIND_WORKSPACE"

NOT_STARTED = 71  # The exit code of a child that could not be started.


class BranchError(ForkMindError):
    """The process cannot be branched here. It has not been forked, and can go on."""

    http_status = 409
    title = "cannot branch"


class Order(TypedDict):
    """What the supervisor says about one child that is to be started."""

    id: str
    name: str
    hint: str | None
    port: int  # Its own port on the proxy.
    url: str
    folder: str  # For its log and its changes.
    databases: dict[str, str]  # Its own copy of each SQLite database outside the workspace, by the original's path.
    base: str  # The snapshot's copy of the workspace.
    workspace: str | None
    overlay: bool  # Whether to try an overlay mount.
    offloads: bool  # Whether its requests get handles, whose command must find the store.


class Link(NamedTuple):
    """The way to reach a supervisor."""

    port: int
    token: str
    folder: str  # The supervisor's temporary folder, which is made when it is first needed.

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
        """Return the file that exists while a snapshot of an agent is wanted. So a safe point costs one stat."""
        return f"{self.folder}/wanted-{agent}"

    def send(self, op: str, **fields: Any) -> socket.socket:
        """Send a request, and return the open connection."""
        connection = socket.socket()
        try:
            connection.settimeout(None)
            connection.connect(("127.0.0.1", self.port))
            connection.sendall(json.dumps({"token": self.token, "op": op, **fields}).encode() + b"\n")
        except OSError as error:
            connection.close()
            raise _supervisor_gone() from error
        return connection

    def call(self, op: str, **fields: Any) -> Any:
        """Send a request and return its result, or raise the error that the supervisor answers with."""
        try:
            with self.send(op, **fields) as connection, connection.makefile("rb") as stream:
                answer = json.loads(stream.readline())
        except (OSError, ValueError) as error:
            raise _supervisor_gone() from error
        if "error" in answer:
            error_type = InputError if answer["input"] else BranchError
            raise error_type(answer["error"], options=answer.get("options", ()))
        return answer["result"]


def _supervisor_gone() -> BranchError:
    return BranchError("The agent's supervisor has ended, and its snapshots with it. Start the agent again.")
