"""Google's own client, recorded with no change to its code."""

import sys

from forkmind import Edit
from tests.support import ROOT, encode
from tests.support.gemini import call, response
from tests.support.upstream import SSE, Answer, event

KEY = "made-up-key-0123456789"
AGENT = ROOT / "tests/support/gemini_agent.py"
THOUGHT = {"text": "Two lookups.", "thought": True}
CALLS = [{**call("Oslo"), "thoughtSignature": "c2lnbmVk"}, call("Oslo", name="clock")]


def gemini(seen):
    if seen.path.endswith("/cachedContents"):
        return Answer([b'{"name":"cachedContents/book"}'])
    if "cachedContent" in seen.json:
        return Answer([b'{"promptFeedback":{"blockReason":"SAFETY"}}'])
    wants_tools = "tools" in seen.json and len(seen.json["contents"]) == 1
    if ":stream" not in seen.path:
        return Answer([encode(response(THOUGHT, *CALLS) if wants_tools else response("Cold"))])
    if wants_tools:
        return Answer([event(response(THOUGHT, finish=None)), event(response(*CALLS))], headers=SSE)
    words = [event(response(word, finish=None)) for word in ("Co", "ld")]
    return Answer([*words, event(response({"text": "", "thoughtSignature": "ZW5k"}))], headers=SSE)


def test_chats_with_tools_are_recorded_linked_and_replayed(box, upstream):
    upstream.script = gemini
    box.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_CLOUD_PROJECT": "p1", "GOOGLE_CLOUD_LOCATION": "eu"}
    done = box.cli("run", "--", sys.executable, AGENT)
    assert done.out.split() == ["Cold", "Cold", "Cold", "SAFETY", "Cold"]
    assert upstream.seen[0].headers["x-goog-api-key"] == KEY
    assert upstream.seen[-1].path.startswith("/v1beta1/projects/p1/locations/eu/")
    stored = b"".join(path.read_bytes() for path in box.store.rglob("*") if path.is_file())
    assert KEY.encode() not in stored
    assert b"made-up-token" not in stored

    project = box.open()
    nodes = project.log().items[::-1]
    ids = [node.id for node in nodes]
    assert [node.parent_id for node in nodes] == [None, ids[0], None, ids[2], ids[3], None, None]

    assert project.replay(ids[2], Edit(system="Be kind.")).error is None
    replayed = upstream.seen[-1].json
    assert replayed["systemInstruction"]["parts"] == [{"text": "Be kind."}]
    parts = [part for content in replayed["contents"] for part in content["parts"]]
    assert [part["thoughtSignature"] for part in parts if "thoughtSignature" in part] == ["c2lnbmVk", "ZW5k"]
