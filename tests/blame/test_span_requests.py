"""Whole requests in each dialect: every sentence is a span, and any set of spans can be left out."""

import copy
import json
import random
from contextlib import closing

import pytest

from forkmind.blame.spans import CutRequest
from forkmind.history.files.opening import open_database
from forkmind.timetravel.compare.inspection import inspect
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.neutral import Media, Message, Options, Text, Tool, ToolCall, ToolResult, calls_in
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.strict import PATHS

IMAGE = Media("image", "data:image/png;base64,AAAA")


class Conversation:
    """A random request. Each of its sentences has a token of its own, such as `w12w`."""

    def __init__(self, dialect, seed):
        self.dialect = DIALECTS[dialect]
        self.rng = random.Random(seed)
        self.tokens = []
        schema = {"type": "object", "properties": {"description": {"type": "string", "description": self.prose()}}}
        messages = [Message("system", (Text(self.prose()),)), Message("user", (Text(self.prose()), IMAGE))]
        for step in range(3):
            calls = [ToolCall(f"c{step}{n}", "read", {"page": n, "why": self.prose()}) for n in range(1 + step % 2)]
            messages.append(Message("assistant", (Text(self.prose()), *calls)))
            messages += [Message("tool", (ToolResult(call.id, (Text(self.result()),)),)) for call in calls]
        messages += [Message("assistant", (Text(self.prose()),)), Message("user", (Text(self.prose()),))]
        options = Options(model="m", tools=(Tool("read", self.prose(), schema),))
        self.request = self.dialect.translator.request(messages, options, [])

    def prose(self):
        text = ""
        for _ in range(self.rng.randint(1, 4)):
            self.tokens.append(f"w{len(self.tokens)}w")
            oddity = self.rng.choice(["plain", 'a "quote"', "back\\slash", "naïve 😀", "{brace]", "注文"])
            text += f"Say {self.tokens[-1]} with {oddity} now." + self.rng.choice([" ", "\n", "\n\n", "\r\n  "])
        return text.strip()

    def value(self, depth):
        kind = self.rng.choice(["object", "array", "prose", "scalar", "encoded"] if depth else ["prose", "scalar"])
        if kind == "object":
            return {f"k{n}": self.value(depth - 1) for n in range(self.rng.randint(0, 3))}
        if kind == "array":
            return [self.value(depth - 1) for _ in range(self.rng.randint(0, 3))]
        if kind == "encoded":
            return json.dumps({"inner": self.prose(), "n": 1})
        return self.prose() if kind == "prose" else self.rng.choice([1, None, "ok", 2.5])

    def result(self):
        if self.rng.random() < 0.3:
            return self.prose()
        value = [self.value(3), self.value(2)]
        return json.dumps(value, indent=self.rng.choice([None, 2]), ensure_ascii=self.rng.random() < 0.5)


def descendants(spans):
    for span in spans:
        yield span
        yield from descendants(span.children)


def skeleton(dialect, request):
    """The roles, calls and results, in order."""
    messages = dialect.messages(request)
    parts = [part for message in messages for part in message.parts]
    calls = [(call.id, call.name) for call in calls_in(parts)]
    return [message.role for message in messages], calls, [p.call_id for p in parts if isinstance(p, ToolResult)]


def check_content(dialect, original, probe):
    for before, after in zip(dialect.messages(original), dialect.messages(probe), strict=True):
        assert after.parts
        assert all(part.text.strip() for part in after.parts if isinstance(part, Text))
        assert all("_raw" not in call.args for call in calls_in(after.parts))
        for old, new in zip(before.parts, after.parts, strict=False):
            if isinstance(old, ToolResult):
                assert new.parts[0].text.strip()
                if old.parts[0].text.startswith("["):
                    assert isinstance(json.loads(new.parts[0].text), list)


@pytest.mark.parametrize("seed", range(8))
def test_any_spans_can_be_left_out_and_only_they_go(dialect, seed):
    made = Conversation(dialect, seed)
    original = copy.deepcopy(made.request)
    cut = CutRequest(made.dialect, made.request)
    spans = list(descendants(cut.roots))
    for count in (1, 2, 5, 10, 20, len(spans) // 2, len(spans)):
        left_out = made.rng.sample(spans, count)
        probe = cut.without(left_out)
        gone = " ".join(leaf.text for span in left_out for leaf in span.leaves())
        sent = json.dumps(probe)
        assert [token for token in made.tokens if (token in sent) == (token in gone)] == []
        assert skeleton(made.dialect, probe) == skeleton(made.dialect, original)
        check_content(made.dialect, original, probe)
    assert made.request == original


@pytest.mark.parametrize("seed", range(4))
def test_each_sentence_is_one_leaf_with_a_key_that_stays(dialect, seed):
    made = Conversation(dialect, seed)
    cut = CutRequest(made.dialect, made.request)
    keys = [span.key for span in descendants(cut.roots)]
    assert sorted(leaf.text.split()[1] for leaf in cut.leaves if "Say" in leaf.text) == sorted(made.tokens)
    assert len(set(keys)) == len(keys)
    assert keys == [span.key for span in descendants(CutRequest(made.dialect, made.request).roots)]


def test_all_before_a_change_keeps_its_bytes(dialect):
    made = Conversation(dialect, 1)
    cut = CutRequest(made.dialect, made.request)
    whole = json.dumps(made.request)
    last = cut.leaves[-1]
    assert json.dumps(cut.without([])) == whole
    assert json.dumps(cut.without([last])).startswith(whole[: whole.index(last.text[:9]) - 12])


def test_an_image_is_a_span(dialect):
    made = Conversation(dialect, 1)
    cut = CutRequest(made.dialect, made.request)
    [image] = [leaf for leaf in cut.leaves if leaf.text.startswith("[image")]
    assert "AAAA" not in json.dumps(cut.without([image]))


def test_places_name_the_tool_and_the_parameter(dialect):
    made = Conversation(dialect, 1)
    places = [leaf.place for leaf in CutRequest(made.dialect, made.request).leaves]
    assert {"system prompt", "tool description of read, at description"} <= set(map(str, places))
    assert {place.tool for place in places if place.kind in ("result", "arguments")} == {"read"}


def test_each_mark_is_in_the_block_that_the_dashboard_shows(dialect, box):
    made = Conversation(dialect, 2)
    with Recorder(box) as recorder:
        node_id = recorder.call(PATHS[dialect], made.request, {}).node_id
    with closing(open_database(box.settings())) as database:
        seen = inspect(database, node_id)
    blocks = {message.number: message.blocks for message in seen.messages}
    cut = CutRequest(made.dialect, made.request)
    for leaf in cut.leaves:
        mark = cut.mark(leaf)
        block = seen.tools[0] if mark.message is None else blocks[mark.message][mark.block]
        assert block.kind == "image" or block.text.count(mark.text) > mark.occurrence


def test_anthropic_thinking_is_in_no_probe_and_its_markers_stay():
    marker = {"cache_control": {"type": "ephemeral"}}
    billing = {"type": "text", "text": "x-anthropic-billing-header: cc=1"}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    call = {"type": "tool_use", "id": "c", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "Paid."}], **marker}
    request = {
        "system": [billing, {"type": "text", "text": "Be kind.", **marker}],
        "messages": [user("Go."), assistant([thinking, {"type": "text", "text": "I look."}, call]), user([result])],
    }
    cut = CutRequest(DIALECTS["messages"], request)
    placeholder = {"type": "text", "text": "..."}
    assert thinking not in cut.without([])["messages"][1]["content"]
    assert "thinking" in cut.notes[0]
    assert cut.without(cut.roots) == {
        "system": [billing, {**placeholder, **marker}],
        "messages": [user("..."), assistant([call]), user([{**result, "content": [placeholder]}])],
    }


def test_built_in_responses_items_keep_their_shape():
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "e"}
    shell = {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"], "timeout_ms": 5}}
    output = {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "a.txt", "stderr": ""}]}
    screen = {"type": "computer_call_output", "call_id": "b", "output": {"type": "computer_screenshot", "file_id": "f"}}
    cut = CutRequest(DIALECTS["responses"], {"input": [reasoning, shell, output, screen]})
    items = cut.without(cut.roots)["input"]
    assert items[0] == reasoning
    assert items[1]["action"] == {"commands": ["..."], "timeout_ms": 5}
    assert items[2]["output"] == [{"stdout": "...", "stderr": ""}]
    assert items[3]["output"]["image_url"].startswith("data:image/png")


@pytest.mark.parametrize("junk", [None, 7, [None, 3, [], {"type": 1}], {"type": "text"}])
def test_fields_of_the_wrong_shape_hold_no_span(dialect, junk):
    item = dict.fromkeys(("content", "tool_calls", "output", "role", "type"), junk)
    request = {DIALECTS[dialect].history_field: [junk, item], "tools": junk, "system": junk, "instructions": junk}
    assert CutRequest(DIALECTS[dialect], request).roots == ()
