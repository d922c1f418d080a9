"""Every reader shows a node at the same attempt, and a view of a run shows that run's."""

import json
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from forkmind.history.files.opening import open_database
from forkmind.history.read import conversations, listing
from forkmind.history.read.listing import Where
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.mcp.history import ChildrenTool, GetNodeTool, RecentTool, SearchTool
from forkmind.store.packing import CompressedBody
from forkmind.wire.chat import CHAT
from tests.support import encode, user
from tests.support.lived_in import live_in
from tests.support.sandbox import Sandbox
from tests.support.upstream import Upstream, completion

RECORDED = "Paris is the capital."


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def store(request, tmp_path_factory):
    with Upstream() as upstream, Sandbox(tmp_path_factory.mktemp("lived-in"), upstream.url) as box:
        if request.param == "postgres":
            box.env["FORKMIND_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        ids = live_in(box, upstream)
        with closing(open_database(box.settings())) as database:
            yield SimpleNamespace(box=box, project=box.open(), database=database, **vars(ids))


def refs(summaries):
    return [summary.ref for summary in summaries]


def shown(store):
    """What the log must list."""
    return [f"{store.refused}@1", f"{store.fork}@2", f"{store.closing}@2", f"{store.opening}@2"]


def test_the_store_has_every_kind_of_attempt(store):
    replies = [attempt.turn.text for attempt in store.project.node("answer").attempts]
    assert replies == ["The capital is Paris.", RECORDED, "", RECORDED, "No idea today.", "The capital is Paris."]


def test_the_log_shows_what_was_really_sent(store):
    assert refs(store.project.log().items) == shown(store)


def test_pages_of_the_log_have_each_node_once(store):
    page = store.project.log(limit=1)
    items = list(page.items)
    while page.next_cursor:
        page = store.project.log(limit=1, cursor=page.next_cursor)
        items += page.items
    assert refs(items) == shown(store)


@pytest.mark.parametrize("where", [{"model": "m"}, {"since": "1d"}])
def test_a_filter_that_every_attempt_meets_changes_nothing(store, where):
    assert refs(store.project.log(**where).items) == shown(store)


def test_a_filter_does_not_bring_up_a_tests_answer(store):
    assert store.project.log(tool="shrug").items == []


def test_the_filter_by_tool_shows_the_recorded_call(store):
    assert refs(store.project.log(tool="atlas").items) == [f"{store.opening}@2"]


def test_failures_are_found_by_their_state(store):
    assert refs(store.project.log(state="error").items) == [f"{store.refused}@1", f"{store.closing}@3"]


@pytest.mark.parametrize(("run", "closing", "opening"), [("first", 1, 1), ("second", 2, 2), ("offline", 6, 3)])
def test_a_run_shows_its_own_attempts(store, run, closing, opening):
    expected = [(f"{store.closing}@{closing}", 2), (f"{store.opening}@{opening}", 1)]
    for page in (store.project.log(run=run), store.project.steps(run)):
        assert [(step.ref, step.step) for step in page.items] == expected


def test_a_summarys_ref_names_its_attempt(store):
    for step in store.project.steps("first").items:
        assert store.project.node(step.ref).turn.text == step.reply


def test_ids_tags_and_ancestors_name_the_shown_attempt(store):
    for ref in (store.closing, "answer", "answer~1", f"{store.fork}~1"):
        assert store.project.node(ref).meta.number == 2, ref


def test_whole_nodes_agree_with_the_log(store):
    assert {f"{node.id}@{node.meta.number}" for node in store.project.nodes()} == set(shown(store))


def test_children_and_lineage_agree_with_the_log(store):
    assert refs(listing.children(store.database, store.opening).items) == [f"{store.closing}@2", f"{store.fork}@2"]
    assert refs(store.project.lineage("answer").items) == [f"{store.opening}@2", f"{store.closing}@2"]


def test_a_tree_agrees_with_the_log(store):
    assert set(refs(conversations.tree_of(store.database, "answer").nodes)) == set(shown(store)[1:])


@pytest.mark.parametrize(("text", "count"), [("", 2), ("atlas", 1)])
def test_a_conversation_shows_its_first_node_in_the_log(store, text, count):
    page = conversations.list_conversations(store.database, Where(), text, 10, None)
    assert refs(conversation.latest for conversation in page.items) == shown(store)[:2][-count:]


@pytest.mark.parametrize(
    ("text", "number"),
    [("is the capital", 2), ("capital is", 1), ("out of credit", 3), ("no idea", 5), ("times: 2", 5)],
)
def test_a_hit_shows_the_node_and_names_the_attempt_with_the_text(store, text, number):
    [hit] = store.project.search(text).items
    assert hit.node.ref == f"{store.closing}@2"
    assert hit.ref == f"{store.closing}@{number}"


def test_mcp_tools_agree_with_the_log(store):
    context = SimpleNamespace(database=store.database)
    assert RecentTool().read(context, 10)["nodes"][2]["assistant"] == RECORDED
    assert ChildrenTool(id=store.opening).read(context, 10)["children"][0]["ref"] == f"{store.closing}@2"
    assert GetNodeTool(id="answer").call(context)["ref"] == f"{store.closing}@2"
    assert SearchTool(query="no idea").read(context, 10)["results"][0]["foundIn"] == f"{store.closing}@5"


def test_an_export_shows_the_recorded_answer(store):
    records = [json.loads(line) for line in store.box.cli("export").out.splitlines()]
    [node] = [record for record in records if record.get("id") == store.closing]
    assert node["response"]["choices"][0]["message"]["content"] == RECORDED


def test_a_pin_holds_the_recorded_answer(store):
    pin = store.project.regressions.pin("answer", "again")
    assert RECORDED in (store.box.store / pin.file).read_text()


def test_a_capsule_holds_the_recorded_answer(store):
    capsule_id = store.box.json("context", "save", "--from-node", "answer")["id"]
    assert store.project.capsules.messages(capsule_id).messages[-1]["content"] == RECORDED


def test_the_printed_log_says_which_attempt_it_shows(store):
    assert "@2 of 6 attempts" in store.box.cli("log").out


# Each kind of attempt, from the weakest claim to the strongest.
KINDS = [
    {"status": 400, "unsent": True},
    {"status": 500, "test": "t"},
    {"status": 200, "test": "t"},
    {"status": 500},
    {"status": 200, "served_from": "a"},
    {"status": 200, "extra": {"test": 1, "unsent": True, "servedFrom": "a"}, "notes": ['"test":']},
]


def attempt_of(question, kind, started_us):
    request = RequestParser().parse(CHAT, encode({"model": "m", "messages": [user(question)]}), "")
    key = request.key_under(None)
    return NewAttempt(
        key=key,
        node_id=key[:12],
        parent_id=None,
        created_us=started_us,
        request=request,
        meta=AttemptMeta(id=f"a{started_us}", started_us=started_us, **KINDS[kind]),
        body=CompressedBody(encode(completion())),
    )


@pytest.mark.both_engines
def test_any_mix_of_attempts_shows_the_newest_with_the_strongest_claim(box):
    chance = random.Random(0)
    attempts = []
    best = {}
    for started_us in range(1, 150):
        kind = chance.randrange(len(KINDS))
        attempt = attempt_of(f"question {chance.randrange(50)}", kind, started_us)
        attempts.append(attempt)
        best[attempt.node_id] = max(best.get(attempt.node_id, (0, 0)), (kind, started_us))
    chance.shuffle(attempts)
    with closing(open_database(box.settings())) as database, database.write() as connection:
        append(connection, attempts)
    expected = [f"a{started_us}" for started_us in sorted((time for _, time in best.values()), reverse=True)]

    project = box.open()
    log = project.log(limit=100).items
    assert [project.node(summary.ref).meta.id for summary in log] == expected
    assert [project.node(summary.id).meta.id for summary in log] == expected
    assert {hit.node.ref for hit in project.search("question", limit=100).items} == set(refs(log))


@pytest.mark.both_engines
@pytest.mark.parametrize(("kind", "head"), [(0, "a1"), (1, "a2"), (2, "a2"), (3, "a1"), (4, "a1"), (5, "a3")])
def test_head_shows_a_real_answer_and_no_test_moves_it(box, kind, head):
    attempts = [attempt_of("old", -1, 1), attempt_of("new", -1, 2), attempt_of("old", kind, 3)]
    with closing(open_database(box.settings())) as database, database.write() as connection:
        append(connection, attempts)
    assert box.open().node("HEAD").meta.id == head
