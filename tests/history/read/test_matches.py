"""Search under filters, and the hits within one conversation."""

from contextlib import closing

import pytest

from forkmind.errors import NotFoundError
from forkmind.history.files.opening import open_database
from forkmind.history.read import conversations
from forkmind.history.read.listing import Where
from tests.support import assistant, user
from tests.support.lived_in import live_in
from tests.support.recording import Recorder


@pytest.fixture
def database(box):
    with closing(open_database(box.settings())) as database:
        yield database


def listed(database, text="", **filters):
    return conversations.list_conversations(database, Where(**filters), text, 30, None).items


def record_steps(record, *prompts, **fields):
    """Records a conversation with one call for each prompt, and returns their node ids."""
    messages = []
    node_ids = []
    for prompt in prompts:
        messages.append(user(prompt))
        node_ids.append(record.chat(*messages, **fields).node_id)
        messages.append(assistant("OK"))
    return node_ids


def test_a_conversation_opens_at_its_first_hit_and_counts_them_all(box, database):
    with Recorder(box, "long") as record:
        steps = record_steps(record, "start", *(f"needle {number}" for number in range(35)), "end")
    [conversation] = listed(database, "needle")
    assert conversation.hit.id == steps[1]
    assert conversation.hit_count == 35
    hits = conversations.hits_in_conversation(database, steps[-1], Where(), "needle")
    assert [hit.id for hit in hits] == steps[1:-1]


def test_a_filter_reaches_past_the_first_page_of_hits(box, database):
    with Recorder(box, "old") as record:
        [wanted] = record_steps(record, "needle in the old run")
    with Recorder(box, "new") as record:
        for number in range(32):
            record.chat(user(f"needle {number}"))
    assert [conversation.id for conversation in listed(database, "needle", run="old")] == [wanted]
    first = conversations.list_conversations(database, Where(), "needle", 30, None)
    second = conversations.list_conversations(database, Where(), "needle", 30, first.next_cursor)
    assert len({conversation.id for conversation in first.items + second.items}) == 33


def test_a_filter_finds_only_what_its_attempts_hold(box, upstream, database):
    store = live_in(box, upstream)
    project = box.open()

    def refs(text, **filters):
        return [hit.ref for hit in project.search(text, **filters).items]

    assert refs("The capital?", run="first") == [f"{store.opening}@1"]
    assert refs("The capital?", run="offline") == [f"{store.opening}@3"]
    assert refs("country: France", run="first") == [f"{store.opening}@1"]
    assert refs("The capital is Paris", run="first") == [f"{store.closing}@1"]
    assert refs("The capital is Paris", run="second") == []
    assert refs("bolder", run="first") == []
    assert refs("The capital?", tool="shrug") == [f"{store.closing}@5"]
    assert f"{store.closing}@3" in refs("The capital?", state="error")
    assert [row.hit.ref for row in listed(database, "No idea", tool="shr")] == [f"{store.closing}@5"]
    assert [row.hit.ref for row in listed(database, "answer", run="fir")] == [f"{store.closing}@1"]
    assert listed(database, store.fork, run="first") == []
    runs = conversations.filter_runs(database, Where(), "for the second time", 30, None).items
    assert [run.name for run in runs] == ["second"]
    assert f"{store.opening}@1" in box.cli("search", "The capital?", "--run", "first").stdout.decode()


def test_a_run_holds_the_text_that_it_inherited(box):
    system = {"role": "system", "content": "You are the billing agent."}
    with Recorder(box, "before") as record:
        record_steps(record, "the needle")
        record.chat(system, user("unrelated"))
    with Recorder(box, "after") as record:
        history = [user("the needle"), assistant("OK"), user("go on")]
        continued = record.chat(*history).node_id
        handed_over = record.chat(system, *history, assistant("OK"), user("and on")).node_id
    project = box.open()
    assert [hit.id for hit in project.search("needle", run="after").items] == [continued]
    assert [hit.id for hit in project.search("billing", run="after").items] == [handed_over]


def test_the_dashboards_filters_take_part_of_a_name(box, database):
    with Recorder(box, "one") as record:
        record.chat(user("big"), model="gpt-4o", calls=[("a", "read", {})])
    with Recorder(box, "two") as record:
        record.chat(user("small"), model="gpt-4o-mini", calls=[("a", "read_file", {}), ("b", "read_dir", {})])

    def titles(**filters):
        return [conversation.title for conversation in listed(database, **filters)]

    assert titles(model="MINI") == ["small"]
    assert titles(model="4o") == ["small", "big"]
    assert titles(model="gpt-4o") == ["big"]
    assert titles(model="%") == []
    assert titles(tool="rea") == ["small", "big"]
    assert titles(tool="read") == ["big"]
    assert titles(run="med-t") == ["small"]
    assert titles(run="named") == ["small", "big"]
    assert titles(run="named-one") == ["big"]
    assert box.open().log(model="4o").items == []
    with pytest.raises(NotFoundError):
        box.open().log(run="med-t")


def test_filtered_searches_work_in_postgres_too(box, postgres):
    box.env["FORKMIND_DATABASE_URL"] = postgres.new_database()
    with Recorder(box, "before") as record:
        record_steps(record, "the needle")
    with Recorder(box, "after") as record:
        history = [user("the needle"), assistant("OK"), user("go on")]
        continued = record.chat(*history, model="big-model", calls=[("a", "read_file", {})]).node_id
    with closing(open_database(box.settings())) as database:
        [by_run] = listed(database, "needle", run="AFT")
        [by_names] = listed(database, "needle", model="BIG", tool="file")
        runs = conversations.filter_runs(database, Where(), "needle", 30, None).items
    assert by_run.hit.id == continued
    assert by_names.hit.id == continued
    assert {run.id for run in runs} == {"before", "after"}
