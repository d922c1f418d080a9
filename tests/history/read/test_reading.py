"""Reading a project back: refs, tags, the log, search, watching and verifying."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import forkmind
from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.upstream import completion

pytestmark = pytest.mark.both_engines


@pytest.fixture
def record(box):
    with Recorder(box) as recorder:
        yield recorder


@pytest.fixture
def project(box):
    return box.open()


def ids(page):
    return [item.id for item in page.items]


def all_pages(read):
    page = read(limit=2)
    all_ids = ids(page)
    while page.next_cursor:
        page = read(limit=2, cursor=page.next_cursor)
        all_ids += ids(page)
    return all_ids


def test_an_empty_project_reads_as_empty_and_stays_untouched(box, project):
    assert ids(project.log()) == []
    assert ids(project.search("abc")) == []
    assert ids(project.runs()) == []
    assert project.stats().nodes == 0
    assert project.verify().ok
    with pytest.raises(forkmind.NotFoundError, match="forkmind run"):
        project.node("HEAD")
    assert not box.store.exists()


def test_refs(record, project):
    root = record.chat(user("a"), reply="one").node_id
    record.chat(user("a"), reply="two")
    record.chat(user("a"), reply="busy", status=429)
    leaf = record.chat(user("a"), assistant("one"), user("b")).node_id
    project.tag("good", leaf)
    for ref in ("HEAD", "good~0", leaf[:7].upper()):
        assert project.node(ref).id == leaf, ref
    for ref in ("HEAD~", "good~1"):
        assert project.node(ref).id == root, ref
    assert project.node(root).turn.text == "two"
    assert project.node(f"{root}@1").turn.text == "one"
    assert project.node("HEAD~1@3").turn.text == ""
    assert [step.reply for step in project.lineage("good").items] == ["one", "OK"]
    for missing in ("HEAD~2", f"{root}@4", f"{root}@0", "zzz", "%", "", "a@b", "\ud800"):
        with pytest.raises(forkmind.InputError):
            project.node(missing)


def test_a_shared_prefix_is_ambiguous(record, project):
    node_ids = [record.chat(user(str(n))).node_id for n in range(17)]  # One more than there are hexadecimal digits.
    [(letter, _)] = Counter(node_id[0] for node_id in node_ids).most_common(1)
    with pytest.raises(forkmind.AmbiguousRefError, match="Give more of the id"):
        project.node(letter)


def test_tags(record, project):
    first = record.chat(user("a")).node_id
    second = record.chat(user("b")).node_id
    project.tag("基準", first)
    with pytest.raises(forkmind.InputError, match="already names another node") as refusal:
        project.tag("基準", second)
    assert refusal.value.options == ("force",)
    assert project.tag("基準", force=True).node_id == second
    assert project.node(second).tags == ["基準"]
    for bad in ("HEAD", "a b", "a~1", first, "", "\x1b[0m"):
        with pytest.raises(forkmind.InputError):
            project.tag(bad)
    project.untag("基準")
    assert project.tags().items == []


def test_log_filters_and_pages(box, record, project):
    plain = record.chat(user("plain")).node_id
    with Recorder(box, "run1") as in_run:
        tool = in_run.chat(user("tool"), calls=[("c", "look", {}), ("d", "look", {})], model="big").node_id
        failed = in_run.chat(user("failed"), status=500).node_id
    others = [record.chat(user(str(n))).node_id for n in range(3)]
    record.chat(user("failed"))
    assert all_pages(project.log) == [failed, *others[::-1], tool, plain]
    assert ids(project.log(run="named-run1")) == [failed, tool]
    assert ids(project.log(tool="look")) == [tool]
    assert ids(project.log(model="big", run="last")) == [tool]
    [error] = project.log(state="error").items
    assert error.id == failed
    assert error.status == 500
    assert error.attempt_count == 2
    assert len(ids(project.log(since="1h"))) == 6
    assert ids(project.log(until="2001-01-01")) == []
    totals = project.run("run1").totals
    assert totals.attempts == 2
    assert totals.errors == 1
    assert totals.input_tokens == 10
    assert totals.cost is None
    assert totals.unpriced == 1
    for bad in ({"state": "ok"}, {"since": "soon"}, {"limit": 0}, {"limit": 1001}, {"cursor": "x"}, {"run": "no"}):
        with pytest.raises(forkmind.InputError):
            project.log(**bad)


def test_a_hit_is_the_node_that_introduced_the_text(record, project):
    opening = [system("Mind the Straße in İSTANBUL."), user("Where is the lighthouse?")]
    call = ("c1", "tide_table", {"port": 'Old "Harbour"'})
    first = record.chat(*opening, reply="North of the pier.", calls=[call]).node_id
    echo = completion("North of the pier.", [("c1", "tide_table", {**call[2], "unit": "m"})])["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": "c1", "content": "高潮は九時"}
    second = record.chat(*opening, echo, result).node_id
    marked = user([{"type": "text", "text": "Where is the lighthouse?", "cache_control": {}}])
    record.chat(opening[0], marked, echo, result, assistant("OK"), user("thanks"))
    elsewhere = record.chat(user("Where is the lighthouse?"), model="other").node_id
    for text in ("STRASSE", "of the PIER", "tide_t", 'd "harb'):
        assert ids(project.search(text)) == [first], text
    for text in ("九時", "潮"):
        assert ids(project.search(text)) == [second], text
    assert ids(project.search("lighthouse")) == [elsewhere, first]
    assert ids(project.search("istanbul")) == [first]
    [hit] = project.search("strasse").items
    assert hit.place == "system"
    assert hit.snippet[hit.start : hit.end] == "Straße"


def test_search_pages_name_each_node_once(record, project):
    node_ids = [record.chat(user(f"needle {n}"), reply=f"needle back {n}").node_id for n in range(70)]
    assert all_pages(lambda **page: project.search("needle", **page)) == node_ids[::-1]


TEXTS = [
    "100% sure_thing",
    'say "AND" or NOT * (x)',
    "a\0b c",
    "ПРИВЕТ мир",
    "abcd bcde",
    "e\u0301te\u0301",
    "z",
    "🙂 ok",
]


@pytest.fixture
def corpus(record):
    return {record.chat(user(text), reply="").node_id: text.replace("e\u0301", "é") for text in TEXTS}


@settings(suppress_health_check=list(HealthCheck))
@given(
    text=st.sampled_from([*TEXTS[:5], "abcde", "été", "z", "🙂 ok", "'; --"]),
    at=st.integers(0, 12),
    size=st.integers(1, 6),
)
def test_search_agrees_with_reading_everything(corpus, project, text, at, size):
    query = (text[at : at + size] or text).swapcase()
    assert set(ids(project.search(query))) == {node for node, text in corpus.items() if query.lower() in text.lower()}


def test_watch_sees_what_is_recorded_afterwards(record, project):
    record.chat(user("before"))
    arriving = project.watch(timeout_s=0.3)
    after = record.chat(user("after")).node_id
    assert [node.id for node in arriving] == [after]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE blobs SET data = digest WHERE id = 1",
        "UPDATE attempts SET body = substr(body, 1, 20) WHERE seq = 1",
        "DELETE FROM blobs WHERE id = 1",
        "UPDATE nodes SET parent_id = 'abc' WHERE seq = 1",
        "DELETE FROM attempts WHERE seq = 1",
    ],
)
def test_verify_finds_damage(box, record, project, damage):
    hurt = record.chat(user("precious")).node_id
    record.chat(user("other"))
    assert project.verify().ok
    with project._database.write() as connection:
        connection.exec_driver_sql(damage)
    verification = project.verify()
    assert not verification.ok
    assert hurt in " ".join(verification.problems)


def test_open_takes_a_project_or_its_store(box, record, monkeypatch):
    monkeypatch.setattr("os.environ", {name: box.env.get(name, "") for name in ("HOME", "FORKMIND_DATABASE_URL")})
    node_id = record.chat(user("a")).node_id
    (box.dir / "deep/er").mkdir(parents=True)
    monkeypatch.chdir(box.dir / "deep/er")
    for path in (None, box.dir, str(box.store)):
        with forkmind.open(path) as project:
            node = project.node("HEAD")
            assert isinstance(node, forkmind.Node)
            assert node.id == node_id
    with pytest.raises(forkmind.InputError):
        forkmind.open(box.dir / "typo")


def test_a_system_prompt_that_changes_is_found_where_its_text_began(box):
    history = []
    node_ids = []
    with Recorder(box) as record:
        for turn in range(3):
            node_ids.append(record.chat(system(f"You are walrusbot. Time: {turn}"), *history, user("go")).node_id)
            history += [user("go"), assistant("OK")]
    assert ids(box.open().search("walrusbot")) == [node_ids[0]]
    assert ids(box.open().search("time: 2")) == [node_ids[2]]
