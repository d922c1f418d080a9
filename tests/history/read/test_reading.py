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
    found = ids(page)
    while page.next_cursor:
        found += ids(page := read(limit=2, cursor=page.next_cursor))
    return found


def test_an_empty_project_reads_as_empty_and_stays_untouched(box, project):
    assert (ids(project.log()), ids(project.search("abc")), ids(project.runs())) == ([], [], [])
    assert project.stats().nodes == 0 and project.verify().ok
    with pytest.raises(forkmind.NotFoundError, match="forkmind run"):
        project.node("HEAD")
    assert not box.store.exists()


def test_refs(record, project):
    root = record.chat(user("a"), reply="one").node_id
    record.chat(user("a"), reply="two")
    record.chat(user("a"), reply="busy", status=429)
    leaf = record.chat(user("a"), assistant("one"), user("b")).node_id
    project.tag("good", leaf)
    named = {ref: project.node(ref).id for ref in ("HEAD", "HEAD~", "good~1", "good~0", leaf[:7].upper())}
    assert list(named.values()) == [leaf, root, root, leaf, leaf]
    assert [project.node(ref).turn.text for ref in (root, f"{root}@1", "HEAD~1@3")] == ["two", "one", ""]
    assert [step.reply for step in project.lineage("good").items] == ["one", "OK"]
    for missing in ("HEAD~2", f"{root}@4", f"{root}@0", "zzz", "%", "", "a@b", "\ud800"):
        with pytest.raises(forkmind.InputError):
            project.node(missing)


def test_a_shared_prefix_is_ambiguous(record, project):
    made = [record.chat(user(str(n))).node_id for n in range(17)]
    letter = next(node[0] for node in made if sum(other[0] == node[0] for other in made) > 1)
    with pytest.raises(forkmind.AmbiguousRefError, match="Give more of the id"):
        project.node(letter)


def test_tags(record, project):
    first, second = record.chat(user("a")).node_id, record.chat(user("b")).node_id
    project.tag("基準", first)
    with pytest.raises(forkmind.InputError, match="--force"):
        project.tag("基準", second)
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
    assert ids(project.log(tool="look")) == ids(project.log(model="big", run="last")) == [tool]
    assert [(one.id, one.status, one.attempt_count) for one in project.log(state="error").items] == [(failed, 500, 2)]
    assert (len(ids(project.log(since="1h"))), ids(project.log(until="2001-01-01"))) == (6, [])
    totals = project.run("run1").totals
    assert (totals.attempts, totals.errors, totals.input_tokens, totals.cost, totals.unpriced) == (2, 1, 10, None, 1)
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
    found = {text: ids(project.search(text)) for text in ("STRASSE", "of the PIER", "tide_t", 'd "harb', "九時", "潮")}
    assert list(found.values()) == [[first]] * 4 + [[second]] * 2
    assert ids(project.search("lighthouse")) == [elsewhere, first]
    assert ids(project.search("istanbul")) == [first]
    [hit] = project.search("strasse").items
    assert (hit.place, hit.snippet[hit.start : hit.end]) == ("system", "Straße")


def test_search_pages_name_each_node_once(record, project):
    made = [record.chat(user(f"needle {n}"), reply=f"needle back {n}").node_id for n in range(70)]
    assert all_pages(lambda **page: project.search("needle", **page)) == made[::-1]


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


@settings(suppress_health_check=list(HealthCheck), max_examples=300)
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
    found = project.verify()
    assert not found.ok and hurt in " ".join(found.problems)


def test_open_takes_a_project_or_its_store(box, record, monkeypatch):
    monkeypatch.setattr("os.environ", {name: box.env.get(name, "") for name in ("HOME", "FORKMIND_DATABASE_URL")})
    made = record.chat(user("a")).node_id
    (box.dir / "deep/er").mkdir(parents=True)
    monkeypatch.chdir(box.dir / "deep/er")
    for path in (None, box.dir, str(box.store)):
        with forkmind.open(path) as project:
            assert isinstance(node := project.node("HEAD"), forkmind.Node) and node.id == made
    with pytest.raises(forkmind.InputError):
        forkmind.open(box.dir / "typo")


@pytest.mark.both_engines
def test_a_system_prompt_that_changes_is_found_where_its_text_began(box):
    history, ids = [], []
    with Recorder(box) as record:
        for turn in range(3):
            ids.append(record.chat(system(f"You are walrusbot. Time: {turn}"), *history, user("go")).node_id)
            history += [user("go"), assistant("OK")]
    found = [[hit.id for hit in box.open().search(text).items] for text in ("walrusbot", "time: 2")]
    assert found == [ids[:1], ids[2:]]
