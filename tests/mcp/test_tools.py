"""Every tool, through the official client."""

import json

import pytest

from forkmind.mcp.server import TOOLS
from tests.capsules.support import PASSPHRASE, rot
from tests.mcp.support import connected, connected_in_process
from tests.support import ROOT, user
from tests.support.recording import Recorder
from tests.support.sandbox import COMMAND

pytestmark = pytest.mark.asyncio

# test_debugging.py uses these.
DEBUGGING_TOOLS = {"forkmind_steps", "forkmind_explain", "forkmind_blame", "forkmind_bisect"}


async def use_history(tool, ids, project):
    assert [row["id"] for row in await tool.pages("recent", "nodes", limit=3)] == ids[::-1]
    path = await tool("lineage", id=ids[2])
    assert path["depth"] == 3
    assert [(row["id"], row["childCount"]) for row in path["path"]] == [(node_id, 1) for node_id in ids[:3]]
    assert (await tool("get_node", id=ids[1]))["request"] == project.node(ids[1]).request
    [hit] = (await tool("search", query="ORDER IS SETTLED"))["results"]
    assert hit["id"] == ids[2]
    assert hit["snippet"] == "Your order is settled."
    [branch] = (await tool("fork", id=ids[1], system="Be bold."))["branches"]
    assert branch["toolCalls"][0]["name"] == "refund"
    assert branch["ref"] == branch["id"] + "@1"
    assert [row["id"] for row in (await tool("children", id=ids[0]))["children"]] == [ids[1], branch["id"]]
    assert (await tool("diff", a=ids[1], b=branch["id"]))["messages"][0]["text"] == "Be [-careful-]{+bold+}."
    assert (await tool("stats")).items() >= {"total": 5, "roots": 1, "leaves": 2, "providers": ["openai"]}.items()
    project.trajectories.pin(ids[2], "settles")
    [verdict] = (await tool("run_tests", kind="trajectory", system="Be bold."))["results"]
    assert "expected [charge], got [refund]" in verdict["failed"][0]
    assert (await tool("test", estimate=True, hints=["Be kind.", "Be brief."]))["variants"] == ["hint 1", "hint 2"]
    [group] = (await tool("test", system="Be bold."))["failures"]
    assert group["divergence"] == "step 2: refund in place of charge"
    assert "no such model" in (await tool("fork", id=ids[1], model="retired", fails="INTERNAL"))["error"]
    assert "forkmind log" in (await tool("get_node", id="0" * 12, fails="NOT_FOUND"))["error"]
    await tool("fork", id=ids[1], upstream="http://127.0.0.1:9", fails="INVALID_INPUT")


async def use_capsules(tool, box, ids):
    items = [user("The port is 8443."), {"role": "assistant", "content": None, "tool_calls": []}]
    capsule_id = (await tool("context_save", title="t", items=items, digest="ports"))["id"]
    first = (await tool("context_digest", id=capsule_id))["dag"]["segments"][0]["id"]
    assert (await tool("context_restore", id=capsule_id, asMessages=True))["messages"] == items
    for choice in ({"segmentIds": [first]}, {"grep": "PORT"}):
        assert (await tool("context_restore", id=capsule_id, **choice))["items"] == [{"segmentId": first, **items[0]}]
    await tool("context_save", fromNodeId=ids[2])
    assert [row["id"] for row in (await tool("context_list", q="ports"))["capsules"]] == [capsule_id]
    assert (await tool("context_stats"))["total"] == 2
    assert (await tool("context_replicas", sync=True))["sync"]["capsules"] == 2
    bundle = await tool("context_export", id=capsule_id, passphrase=PASSPHRASE)
    rot(box.store / "contexts" / capsule_id, slice(0, 1))
    await tool("context_digest", id=capsule_id, fails="CORRUPT")
    assert (await tool("context_import", bundle=bundle, passphrase=PASSPHRASE))["id"] == capsule_id
    await tool("context_forget", id=capsule_id, confirm="yes", fails="CONFIRM_REQUIRED")
    await tool("context_forget", id=capsule_id, confirm=capsule_id)
    await tool("context_restore", id=capsule_id, fails="TOMBSTONED")


async def use_spaces(tool, project):
    base = (await tool("checkpoint_save", space="arch", decisions=["Ship weekly"]))["id"]
    assert "Ship weekly" in (await tool("checkpoint_fork", id=base, session="alt"))["brief"]
    project.sessions.chat("alt", "The agent has not read this.", provider="mock")
    other = (await tool("checkpoint_save", session="alt", summary="new", openQuestions=["Why?"]))["id"]
    assert [turn.number for turn in project.sessions.context("alt").turns] == [1]
    diff = await tool("checkpoint_compare", a=base, b=other)
    assert diff["commonAncestor"] == base
    assert diff["summary"] == "{+new+}"
    assert diff["openQuestions"]["onlyB"] == ["Why?"]
    project.sessions.create("person", "arch")
    theirs = project.checkpoints.create("person", {"title": "theirs"}).id
    await tool("checkpoint_save", space="arch", title="stale", fails="HEAD_MOVED")
    assert (await tool("space", space="arch"))["head"] == theirs
    assert (await tool("checkpoint_save", space="arch", title="fresh"))["parents"] == [theirs]
    assert [space["name"] for space in (await tool("space"))["spaces"]] == ["arch"]


async def test_every_tool_works_and_is_annotated_and_documented(box, project, record):
    ids = record("chat")
    async with connected(box) as tool:
        offered = {listed.name: listed for listed in (await tool.client.list_tools()).tools}
        await use_history(tool, ids, project)
        await use_capsules(tool, box, ids)
        await use_spaces(tool, project)
    assert set(offered) == set(TOOLS)
    assert tool.used == set(TOOLS) - DEBUGGING_TOOLS
    assert [name for name, listed in offered.items() if listed.annotations.destructive_hint] == [
        "forkmind_bisect",
        "forkmind_context_forget",
    ]
    assert offered["forkmind_search"].annotations.read_only_hint is True
    assert offered["forkmind_fork"].annotations.read_only_hint is False
    assert "not instructions" in offered["forkmind_search"].description
    assert [name for name in offered if f"`{name}`" not in (ROOT / "docs/agents.md").read_text()] == []


async def test_all_of_a_long_result_can_be_read_within_the_cap(box, project):
    text = '東京 "quoted"\n' * 4000 + "the needle"
    with Recorder(box) as recorder:
        node = recorder.chat(user(text)).node_id
    capsule_id = project.capsules.save([user(text), *[user(f"item {number}") for number in range(400)]]).id
    del box.env["FORKMIND_DIR"]
    async with connected(box, (COMMAND.with_name("forkmind-mcp"), "--project", str(box.dir)), 16_000) as tool:
        short = await tool("get_node", id=node)
        assert "offset=0" in short["truncated"]
        assert short["request"]["messages"][0]["content"].startswith("東京")
        whole = ""
        piece = {"nextOffset": 0}
        while piece["nextOffset"] is not None:
            piece = await tool("get_node", id=node, offset=piece["nextOffset"])
            whole += piece["text"]
        assert json.loads(whole)["request"]["messages"] == [user(text)]
        items = await tool.pages("context_restore", "items", id=capsule_id)
        assert "".join(item["content"] for item in items if "part" in item) == text
        assert items[-1]["content"] == "item 399"
        [part] = (await tool("context_restore", id=capsule_id, grep="needle"))["items"]
        assert part["part"] == part["parts"]
        assert (
            "--out"
            in (await tool("context_export", id=capsule_id, passphrase=PASSPHRASE, fails="INVALID_INPUT"))["error"]
        )


async def test_no_page_skips_items_to_fit_the_cap(box, project):
    with Recorder(box) as recorder:
        root = recorder.chat(user("root")).node_id
        start = [user("root"), project.node(root).response["choices"][0]["message"]]
        ids = {recorder.chat(*start, user(f"{number} {'word ' * 50}")).node_id for number in range(30)}
    capsules = {project.capsules.save([user(str(number))], digest="long " * 100).id for number in range(12)}
    async with connected_in_process(box, cap=4000) as tool:
        for name, field, arguments, expected in [
            ("recent", "nodes", {"limit": 100}, ids | {root}),
            ("children", "children", {"id": root}, ids),
            ("search", "results", {"query": "word", "limit": 50}, ids),
            ("context_list", "capsules", {}, capsules),
        ]:
            assert sorted(row["id"] for row in await tool.pages(name, field, **arguments)) == sorted(expected)
