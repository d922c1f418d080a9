"""Saving a capsule and reading it back, from Python, the command line and HTTP."""

import hashlib
import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from forkmind import InputError, MissingKeyError, NotFoundError
from forkmind.capsules.content import parse_content
from forkmind.cli.inputs import read_input
from tests.capsules.support import rot, snapshot
from tests.support import assistant, encode, strict, system, user
from tests.support.strict import PATHS

CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"city":"Z\\u00fcrich"}'}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 9000}}
ITEMS = [
    user("東京🙂 café " * 2000),
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "PIN 4821"},
    user([{"type": "text", "text": "half \ud83d a pair"}, IMAGE]),
    user(""),
    user(""),
]
SHORT_ITEMS = [user("PIN 4821"), assistant("Noted.")]

TEXT = st.text() | st.builds(str.__mul__, st.text(min_size=1, max_size=3), st.integers(2000, 9000))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.just("user")}, optional={"content": VALUES, "text": VALUES, "json": VALUES}
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(MESSAGES, min_size=1, max_size=4))
def test_any_messages_come_back_exactly(capsules, items):
    assert json.dumps(capsules.messages(capsules.save(items).id).messages) == json.dumps(items)


def test_a_large_item_is_split_and_restored_as_one(capsules):
    saved = capsules.save(ITEMS, "t")
    items = capsules.restore(saved.id).items
    assert capsules.messages(saved.id).messages == ITEMS
    assert [len(item.get("segmentIds", [item["segmentId"]])) for item in items] == [5, 1, 1, 5, 1, 1]
    pieces = [capsules.segment(saved.id, segment_id) for segment_id in items[0]["segmentIds"]]
    assert "".join(piece["content"] for piece in pieces) == ITEMS[0]["content"]
    assert pieces[1]["part"] == 2
    assert pieces[1]["parts"] == 5


def test_one_segment_is_read_without_the_others(box, capsules):
    saved = capsules.save(ITEMS)
    wanted = capsules.restore(saved.id).items[2]["segmentId"]
    for file in box.store.rglob("seg-*.enc"):
        if wanted not in file.name:
            file.unlink()
    assert capsules.segment(saved.id, wanted) == {"segmentId": wanted, **ITEMS[2]}
    with pytest.raises(NotFoundError):
        capsules.segment(saved.id, "0" * 12)


@pytest.mark.parametrize(("text", "positions"), [("pin 48", [2]), ("ZÜRICH", [1]), ("CAFÉ 東", [0]), ("assistant", [])])
def test_grep_gives_only_the_matching_items(capsules, text, positions):
    saved = capsules.save(ITEMS)
    assert capsules.restore(saved.id, grep=text).items == [capsules.restore(saved.id).items[at] for at in positions]


def test_saving_at_once_and_again_gives_one_capsule(box, capsules):
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: box.open().capsules.save(ITEMS, "t").id, range(4)))
    before = snapshot(box.store)
    again = capsules.save(ITEMS, "t", digest="late")
    assert ids == {again.id}
    assert snapshot(box.store) == before
    assert again.digest is None
    assert "saved before" in again.notes[0]
    rot(box.store)
    assert capsules.verify(capsules.save(ITEMS, "t").id).ok


def test_an_sdk_message_is_saved_as_its_json(capsules):
    saved = capsules.save([ChatCompletionMessage(role="assistant", content="hi")])
    assert capsules.messages(saved.id).messages == [assistant("hi")]


@pytest.mark.parametrize(
    ("items", "options", "says"),
    [
        ([], {}, "at least one"),
        (["text"], {}, "Item 1"),
        ([user("a"), {"content": "b"}], {}, "Item 2"),
        ([user(float("nan"))], {}, "JSON values"),
        ([user(b"bytes")], {}, "JSON values"),
        ([user({1: 2})], {}, "JSON values"),
        ([user("a")], {"digest": "a\n" * 6}, "5 lines"),
        ([user("a")] * 50_001, {}, "in parts"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(box, capsules, items, options, says):
    with pytest.raises(InputError, match=says):
        capsules.save(items, **options)
    assert not box.store.exists()


def test_a_private_capsule_shows_nothing_and_keys_are_private(box, capsules):
    capsules.save([user("PIN 4821")], "vault notes", source_node_ids=["abcdef123456"])
    disk = b"".join(snapshot(box.store).values())
    for leak in ("PIN 4821", "vault notes", "abcdef123456", hashlib.sha256(b"PIN 4821").hexdigest()[:12]):
        assert leak.encode() not in disk
    assert [capsule.title for capsule in capsules.list("VAULT").capsules] == ["vault notes"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (box.home / "keys").rglob("*")} == {0o600, 0o700}


def test_a_missing_key_is_named_and_never_replaced(box, capsules):
    saved = capsules.save(ITEMS)
    (box.home / "keys").rename(box.home / "away")
    for act in (capsules.restore, capsules.verify, lambda _: capsules.save([user("new")])):
        with pytest.raises(MissingKeyError, match="FORKMIND_KEY_DIR"):
            act(saved.id)
    assert [capsule.state for capsule in capsules.list().capsules] == ["locked"]
    assert not (box.home / "keys").exists()
    (box.home / "away").rename(box.home / "keys")
    assert capsules.verify(saved.id).ok


def test_a_moved_project_keeps_its_capsules_even_without_its_id(box, capsules):
    saved = capsules.save(ITEMS)
    moved = shutil.move(box.store, box.home / ".forkmind")
    box.env["FORKMIND_DIR"] = str(moved)
    assert box.open().capsules.verify(saved.id).ok
    (moved / "store.json").unlink()
    assert box.open().capsules.messages(saved.id).messages == ITEMS


def test_one_damaged_capsule_does_not_break_the_list(box, capsules):
    bad = capsules.save([user("a")])
    good = capsules.save([user("b")])
    (box.store / "contexts" / bad.id / "manifest.json").write_text("{")
    assert {capsule.id: capsule.state for capsule in capsules.list().capsules} == {bad.id: "damaged", good.id: "ok"}
    assert capsules.stats().total == 2


@pytest.mark.parametrize("target", [None, *PATHS])
def test_a_lineage_is_ready_to_send_in_any_dialect(box, project, record, dialect, target):
    ids = record(dialect, held="previous_response_id" if dialect == "responses" else None)
    saved = project.capsules.save_node(ids[-1])
    assert project.capsules.digest(saved.id).source_node_ids == ids
    ready = project.capsules.messages(saved.id, dialect=target)
    sent_in = target or dialect
    assert project.node(ids[-1]).turn.text in json.dumps(ready.messages[-1])
    assert (ready.system is not None) == (sent_in == "messages")
    assert ready.system or ready.messages[0]["role"] == "system"
    field = "input" if sent_in == "responses" else "messages"
    limit = {"system": ready.system, "max_tokens": 99} if ready.system else {}
    tools = strict.opening(sent_in)["tools"]
    request = {"model": "m", field: [*ready.messages, user("Thanks.")], "tools": tools, **limit}
    getattr(strict, f"check_{sent_in}")(request)  # What that provider would refuse.


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["object", "list", "jsonl", "request"])
def test_ordinary_files_are_read(form, encoding, tmp_path):
    items = [system("Be brief."), user("a\u2028b 東京")]
    values = {"object": [{"items": items}], "list": [items], "jsonl": items}
    values["request"] = [{"model": "m", "system": "Be brief.", "messages": items[1:]}]
    text = "\r\n\r\n".join(json.dumps(value, ensure_ascii=False) for value in values[form])
    (tmp_path / "in").write_bytes(text.encode(encoding))
    assert parse_content(*read_input(str(tmp_path / "in"), 1000), None, None).items == items


def test_the_commands(box):
    out = box.cli("context", "save", "-t", 'my "notes"', "-d", "ports", stdin=encode(ITEMS[1:3])).out
    [listed] = box.json("context", "list", "-q", "PORTS")["capsules"]
    capsule_id = listed["id"]
    assert f'[capsule {capsule_id} · "my \\"notes\\"" · restore via forkmind_context_restore]' in out
    assert json.loads(box.cli("context", "show", capsule_id, "--messages").out)["messages"] == ITEMS[1:3]
    assert "PIN 4821" in box.cli("context", "show", capsule_id, "--segment", listed["dag"]["segments"][1]["id"]).out
    assert "line 2" in box.cli("context", "save", stdin=b'{"role":"user"}\n{', code=2).err
    rot(box.store)
    assert "damaged" in box.cli("context", "verify", capsule_id, code=1).out
    assert box.cli("context", "show", capsule_id, "--digest-only", code=1).out == ""
    assert "--confirm" in box.cli("context", "forget", capsule_id, code=2).err


def test_the_routes_keep_their_shapes_and_codes(served):
    def code(method, path, body=None):
        reply = served.http(method, "/api/context" + path, body)
        return reply.status, reply.json["error"]["code"]

    created = served.http("POST", "/api/context", {"title": "t", "items": [user("a")], "digest": "d"})
    capsule_id = created.json["id"]
    assert created.status == 201
    assert created.json["segments"] == 2
    assert created.json["replication"] == {"replicated": [], "failed": []}
    [item] = served.get(f"/api/context/{capsule_id}")["items"]
    assert served.get(f"/api/context/{capsule_id}/segment/{item['segmentId']}") == item
    assert served.get(f"/api/context/{capsule_id}/messages") == {
        "id": capsule_id,
        "title": "t",
        "messages": [user("a")],
    }
    assert served.get(f"/api/context/{capsule_id}/digest") == served.get("/api/context")["capsules"][0]
    bundle = served.http("POST", f"/api/context/{capsule_id}/export", {"passphrase": "long enough"}).json
    assert served.http("POST", "/api/context/import", {"bundle": bundle, "passphrase": "long enough"}).status == 201
    assert code("POST", "/import", {"bundle": bundle, "passphrase": "wrong"}) == (400, "IMPORT_FAILED")
    assert code("POST", "", {"items": []}) == (400, "INVALID_INPUT")
    assert code("GET", "?limit=x") == (400, "INVALID_INPUT")
    assert code("GET", "/nope") == (400, "INVALID_ID")
    assert code("GET", "/" + "0" * 12) == (404, "NOT_FOUND")
    assert code("DELETE", f"/{capsule_id}") == (400, "CONFIRM_REQUIRED")
    assert served.http("DELETE", f"/api/context/{capsule_id}", {"confirm": capsule_id}).json["forgotten"]
    assert code("GET", f"/{capsule_id}") == (410, "TOMBSTONED")


def test_restored_items_are_saved_without_their_labels(capsules):
    items = [*SHORT_ITEMS, user("long " * 4000)]
    restored = capsules.restore(capsules.save(items, "t").id)
    assert capsules.save(restored.items, "t").id == restored.id
    assert capsules.messages(capsules.save(restored.items, "again").id).messages == items


def test_a_saved_anthropic_request_keeps_its_system_prompt_apart(box, capsules):
    box.cli("context", "save", stdin=encode({"system": "Be brief.", "messages": SHORT_ITEMS}))
    ready = capsules.messages(capsules.list().capsules[0].id)
    assert ready.system == "Be brief."
    assert ready.messages == SHORT_ITEMS


def test_a_changed_role_is_named(capsules):
    assert "model" in capsules.messages(capsules.save([{"role": "model", "content": "hi"}]).id).notes[0]


def test_an_item_of_no_known_shape_is_shown_as_its_json(box, capsules):
    capsule_id = capsules.save([{"type": "user", "message": {"content": "PIN 4821"}}, user({"pin": "PIN 7"})]).id
    out = box.cli("context", "show", capsule_id).out
    assert "PIN 4821" in out
    assert "PIN 7" in out
