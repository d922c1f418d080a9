"""How an MCP server's wrapper finds the run that it belongs to, and what the two say to each other.

Each call has a loopback connection of its own. The wrapper sends the token, and a `Question` as a line of JSON. The run
sends a line back: the JSON-RPC response to give the client, or an empty line if the server is to be asked. In that case
the wrapper sends the server's response, and waits for the connection to end, by when the call is stored.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import psutil
from msgspec import Struct

LINK_VARIABLE = "FORKMIND_MCP_LINK"
HOST = "127.0.0.1"


class Question(Struct, kw_only=True):
    """A request that an MCP client has for a server."""

    server: str
    method: str
    params: dict[str, Any]


class McpLink(NamedTuple):
    """Where a run takes MCP calls."""

    port: int
    token: str

    def __str__(self) -> str:
        return f"{self.port}:{self.token}"


def find_link(env: Mapping[str, str]) -> McpLink | None:
    """The link to the nearest run above this process, or None outside a run.

    MCP clients give a server only a few variables, such as PATH and HOME. So the variable is also looked for in the
    environments that this process's ancestors were started with.
    """
    text = env.get(LINK_VARIABLE) or _from_ancestors()
    port, _, token = text.partition(":")
    return McpLink(int(port), token) if port.isdecimal() else None


def _from_ancestors() -> str:
    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error):  # It has ended, or is another user's.
            if text := ancestor.environ().get(LINK_VARIABLE):
                return text
    return ""
