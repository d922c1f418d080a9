"""Probes are folded away wherever nodes are listed or counted, and their tokens still count."""

import asyncio
from contextlib import closing

import pytest

from forkmind.capture.call import Call, Labels, NoCaller
from forkmind.capture.recorder.sender import Sender
from forkmind.history.read import conversations, nodes, refs, stats
from forkmind.history.read.listing import Where
from forkmind.providers.registry import MOCK_URL, Provider
from forkmind.store.database import Database
from forkmind.wire.chat import CHAT
from tests.support import assistant, encode, user

pytestmark = pytest.mark.both_engines

OPENING = [user("Hello"), assistant("[mock] You said: Hello")]
QUESTION = [*OPENING, user("The sky is green. What colour is it?")]
SHORTENED = [*OPENING, user("What colour is it?")]


@pytest.fixture
def database(box):
    with closing(Database(box.store, box.settings().database_url)) as opened:
        yield opened


@pytest.fixture
def send(box, database):
    async def send_async(messages, labels):
        body = encode({"model": "m", "messages": messages})
        mock = Provider(name="mock", url=MOCK_URL)
        call = Call(dialect=CHAT, provider=mock, path="/v1/chat/completions", body=body, labels=labels)
        sender = Sender(box.settings(), database)
        try:
            return await sender.send(call, NoCaller())
        finally:
            await sender.close()

    return lambda messages, **labels: asyncio.run(send_async(messages, Labels(**labels)))


def probe(send, blamed):
    """Send what blame does: the request again, the request with a sentence left out, and a judge's call."""
    send(QUESTION, probe=blamed.meta.id)
    shortened = send(SHORTENED, probe=blamed.meta.id, fork_of=blamed.node_id)
    send([user("Judge the colour.")], probe=blamed.meta.id)
    return shortened


def views(project, database, root_id):
    """What must look the same after a blame, by name."""
    counts = project.stats()
    listed = conversations.list_conversations(database, Where(), "", 10, None).items
    found = conversations.list_conversations(database, Where(), "colour", 10, None).items
    with database.read() as connection:
        leaf = refs.newest_leaf(connection, refs.resolve(connection, root_id))
    return {
        "log": project.log(),
        "filtered log": project.log(model="m"),
        "HEAD": project.node("HEAD"),
        "graph": list(project.nodes()),
        "arrivals": list(nodes.arrivals(database, 0)),
        "tree": conversations.tree_of(database, root_id).nodes,
        "tree's totals": conversations.tree_of(database, root_id).totals,
        "conversations": [(each.id, each.steps, each.totals, each.latest) for each in listed],
        "found conversations": [(each.id, each.hit_count) for each in found],
        "search": project.search("colour"),
        "filtered search": project.search("colour", model="m"),
        "counts": (counts.nodes, counts.roots),
        "leaves": stats.leaves_and_providers(database),
        "newest leaf": leaf.attempt.id,
    }


def test_probes_change_no_view_and_are_still_paid_for(box, project, database, send):
    root = send(OPENING[:1])
    blamed = send(QUESTION)
    before = views(project, database, root.node_id)
    tokens_before = project.stats().totals.input_tokens

    shortened = probe(send, blamed)
    for name, view in views(project, database, root.node_id).items():
        assert view == before[name], name
    assert project.stats().totals.attempts == 5
    assert project.stats().totals.input_tokens > tokens_before
    assert conversations.tree_of(database, root.node_id).probe_totals.attempts == 2

    assert len(project.log(probes=True).items) == 4
    assert f"{shortened.node_id}  fork of {blamed.node_id} · probe" in box.cli("log", "--probes").out
    assert project.node(f"{blamed.node_id}@2").meta.probe == blamed.meta.id


def test_a_probed_request_unfolds_when_it_is_really_sent(project, send):
    root = send(OPENING[:1])
    shortened = probe(send, send(QUESTION))
    send(SHORTENED)

    assert project.log().items[0].ref == f"{shortened.node_id}@2"
    assert shortened.node_id in project.node(root.node_id).children
    assert [attempt.number for attempt in project.node("HEAD").attempts] == [2]
    assert shortened.node_id in [hit.id for hit in project.search("colour").items]
