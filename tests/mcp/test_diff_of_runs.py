"""The diff tool on two runs."""

import pytest

from tests.mcp.support import connected_in_process
from tests.support.talks import Talk, record


@pytest.mark.asyncio
async def test_an_agent_is_told_which_conversations_changed_route(box):
    record(box, "old", [Talk("One", ("verify", {})), Talk("Two", "Done.")])
    record(box, "new", [Talk("Two", "Done."), Talk("One", ("refund", {}))])
    async with connected_in_process(box) as tool:
        result = await tool("diff", a="run:old", b="run:new")
    assert [conversation["sameRoute"] for conversation in result["conversations"]] == [False, True]
    assert result["conversationCounts"] == {"route": 1, "same": 1}
