"""An agent that reads an imported run is told that it is reconstructed."""

import json

import pytest

from tests.mcp.support import connected

pytestmark = pytest.mark.asyncio


async def test_the_tools_show_the_mark(box):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    box.cli("import", stdin=json.dumps(messages).encode())
    async with connected(box) as tool:
        [run] = (await tool("steps"))["runs"]
        [step] = (await tool("steps", run="last"))["steps"]
        node = await tool("get_node", id="last:1")
    assert run["importedFrom"] == "plain"
    assert "system" in step["reconstructed"]["lacks"]
    assert node["meta"]["reconstructed"] == step["reconstructed"]
