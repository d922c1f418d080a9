"""An agent that calls ForkMind's tools through the official client."""

import json
from contextlib import asynccontextmanager, closing

from mcp import Client, StdioServerParameters

from forkmind.mcp.server import _mcp_2_server
from forkmind.mcp.tool import ToolContext
from forkmind.store.database import Database
from tests.support.sandbox import COMMAND

DEFAULT_CAP = 40_000


class Agent:
    """Calls tools by their short names, and checks each result against the cap and the expected error code."""

    def __init__(self, client, cap):
        self.client = client
        self.cap = cap
        self.used = set()

    async def __call__(self, tool, /, fails=None, **arguments):
        result = await self.client.call_tool(f"forkmind_{tool}", arguments)
        self.used.add(f"forkmind_{tool}")
        [block] = result.content
        assert len(block.text) <= self.cap
        value = json.loads(block.text)
        assert result.is_error == (fails is not None), value
        assert value.get("code") == fails, value
        return value

    async def pages(self, tool, field, **arguments):
        rows = []
        page = {}
        while page == {} or "nextCursor" in page:
            page = await self(tool, cursor=page.get("nextCursor"), **arguments)
            assert "truncated" not in page
            rows += page[field]
        return rows


@asynccontextmanager
async def connected(box, command=(COMMAND, "mcp"), cap=DEFAULT_CAP):
    env = dict(box.env)
    if cap != DEFAULT_CAP:
        env["FORKMIND_MCP_MAX_CHARACTERS"] = str(cap)
    async with Client(
        StdioServerParameters(command=str(command[0]), args=list(command[1:]), env=env, cwd=box.dir)
    ) as client:
        yield Agent(client, cap)


@asynccontextmanager
async def connected_in_process(box, cap=DEFAULT_CAP):
    """The same client and server with no program between them, for a test whose subject is not the transport."""
    with closing(Database(box.store)) as database:
        context = ToolContext(settings=box.settings(), database=database, max_characters=cap)
        async with Client(_mcp_2_server(context, instructions="")) as client:
            yield Agent(client, cap)
