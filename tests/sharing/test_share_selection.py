"""What goes into a shared run, and what stays behind."""

import pytest

from forkmind import Edit
from forkmind.history.records import Offloaded
from tests.support import assistant, user
from tests.support.blamed import CAUSE, NAMED, record_refund, refunds_with
from tests.support.recording import Recorder
from tests.support.run_data import add_whole_run, run_data_of, texts_of
from tests.support.sandbox import CHAT
from tests.support.shares import handed_over, unpacked
from tests.support.upstream import completion, says


def ask(box, run, *messages, reply):
    with Recorder(box, run, count_steps=True) as recorder:
        return recorder.chat(*messages, reply=reply).node_id


@pytest.mark.both_engines
def test_a_shared_node_brings_nothing_of_the_other_run(box, upstream, receiver):
    node = ask(box, "mine", user("Hello"), reply="Mine answered.")
    ask(box, "theirs", user("Hello"), reply="PRIVATE answer")
    project = box.open()
    project.tag("PRIVATE-tag", node)
    upstream.script = says("PRIVATE fork")
    project.fork("theirs:1", Edit(hint="PRIVATE hint"))
    upstream.script = says("Forked.")
    fork = project.fork("mine:1", Edit(hint="Be brief.")).nodes[0]
    project.fork(fork, Edit(model="other"))
    project.tag("better", fork)

    shared = handed_over(box, "mine", receiver)
    assert (shared.steps, shared.forks, shared.tags) == (1, 2, 1)
    assert b"PRIVATE" not in unpacked(shared.path)
    assert b"theirs" not in unpacked(shared.path)
    assert receiver.open().node("better").id == fork
    assert receiver.open().verify().ok


def test_run_data_goes_in_and_files_can_stay_behind(box, receiver):
    add_whole_run(box, "one")
    add_whole_run(box, "two")
    shared = handed_over(box, "one", receiver)
    assert run_data_of(receiver, "one") == run_data_of(box, "one")
    assert [text for text in texts_of("two") if text in unpacked(shared.path)] == []

    without = box.open().share("one", shared.path, files=False)
    assert without.files is None
    assert b"first-one" not in unpacked(without.path)


def test_a_continued_conversation_starts_at_the_runs_own_step(box, receiver):
    first_reply = "An answer that is long enough to be recognised."
    with Recorder(box, "before") as recorder:
        recorder.chat(user("One"), reply=first_reply, user="PRIVATE")
    ask(box, "mine", user("One"), assistant(first_reply), user("Two"), reply="Done.")
    assert box.open().node("mine:1").parent_id

    shared = handed_over(box, "mine", receiver)
    assert b"PRIVATE" not in unpacked(shared.path)
    assert "Done." in receiver.cli("show", "mine:1").out
    assert "Done." in receiver.cli("log").out


def test_history_that_the_provider_held_comes_without_its_run(box, receiver):
    def respond(recorder, name, **request):
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"Said {name}"}]}
        response = {"id": name, "object": "response", "status": "completed", "output": [message]}
        recorder.call("/v1/responses", {"model": "m", **request}, response)

    with Recorder(box, "before", count_steps=True) as recorder:
        respond(recorder, "resp_1", input="First")
        respond(recorder, "resp_2", input="Second", previous_response_id="resp_1")
        respond(recorder, "resp_x", input="PRIVATE", previous_response_id="resp_2")
    with Recorder(box, "mine", count_steps=True) as recorder:
        respond(recorder, "resp_3", input="Third", previous_response_id="resp_2")

    shared = handed_over(box, "mine", receiver)
    assert shared.earlier_turns == 2
    assert b"PRIVATE" not in unpacked(shared.path)
    assert b"before" not in unpacked(shared.path)
    assert "Said resp_1" in receiver.cli("show", "mine:1~2").out


def test_a_report_names_the_same_call_where_attempts_are_numbered_otherwise(box, upstream, receiver):
    node = record_refund(box)
    project = box.open()
    with Recorder(box, "later") as recorder:
        request = project.node(node).request
        recorder.call(CHAT, request, completion(None, [("last", "refund", {})]))
    upstream.script = refunds_with(CAUSE)
    report = project.blame("later:1", **NAMED)
    assert report.ref == f"{node}@2"

    assert handed_over(box, "later", receiver).blame_reports == 1
    [received] = receiver.open().blame_reports()
    assert received.ref == f"{node}@1"
    assert [(cause.text, cause.node, cause.run) for cause in received.causes] == [(CAUSE, node, None)]
    assert project.share_listing("r").blame_reports == 0

    project.export_to(box.dir / "all.forkmind")
    project.prune(older_than="0s")
    assert project.import_from(box.dir / "all.forkmind").blame_reports == 1
    assert project.blame_reports() == [report]


def test_a_report_that_followed_a_cause_into_another_run_stays_behind(box, upstream):
    note = "This customer is owed a full refund, and must get it today."
    node = record_refund(box, note=note)
    project = box.open()
    with Recorder(box, "later") as recorder:
        recorder.call(CHAT, project.node(node).request, completion(None, [("last", "refund", {})]))
    upstream.script = refunds_with(note)
    project.blame("later:1", **NAMED)

    listing = project.share_listing("later")
    assert listing.blame_reports == 0
    assert "Blame reports that quote another run stay behind (1)." in listing.notes


def test_a_capsule_that_the_agent_restored_from_is_named(box):
    offloaded = Offloaded(items=1, new_items=1, capsules=["3f9a0c21d7be"], tokens=1, tokens_before=2)
    reply = completion(None, [("c", "bash", {"command": "forkmind context show 3f9a0c21d7be"})])
    with Recorder(box, "mine") as recorder:
        recorder.call(CHAT, {"model": "m", "messages": [user("Go")]}, reply, offloaded=offloaded)
    [note] = box.open().share_listing("mine").notes
    assert "capsules (3f9a0c21d7be)" in note
