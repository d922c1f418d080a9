"""Calls the tools of a wrapped server with the real MCP client, which gives a server a reduced environment."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main():
    server = StdioServerParameters(command="forkmind", args=["mcp-record", "--", *sys.argv[1:]])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        for town in ("Oslo", "Oslo"):
            result = await session.call_tool("weather", {"town": town})
            print(result.content[0].text)


asyncio.run(main())
