"""An agent that reads an imported run is told that it is reconstructed, and can fill its gaps."""

import json

import pytest

from tests.mcp.support import connected

pytestmark = pytest.mark.asyncio


async def test_the_tools_show_the_mark_and_fill_the_gaps(box, upstream):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    box.cli("import", stdin=json.dumps(messages).encode())
    async with connected(box) as tool:
        [run] = (await tool("steps"))["runs"]
        [step] = (await tool("steps", run="last"))["steps"]
        node = await tool("get_node", id="last:1")
        fillers = {"system": "Be brief.", "tools": [{"name": "wave", "inputSchema": {}}], "model": "m"}
        estimate = await tool("blame", id="last:1", contains="Hello", estimate=True, **fillers)
        await tool("fork", id="last:1", **fillers)
    assert "from plain, without the settings, so" in estimate["notes"][0]
    assert upstream.seen[0].json["tools"][0]["function"]["name"] == "wave"
    assert run["importedFrom"] == "plain"
    assert "system" in step["reconstructed"]["lacks"]
    assert node["meta"]["reconstructed"] == step["reconstructed"]
