"""Which step brought a span in, and which call wrote it."""

import json
from contextlib import closing

import pytest

from forkmind.blame.origins import origin_of
from forkmind.blame.spans import CutRequest
from forkmind.history.files.opening import open_database
from forkmind.history.read.refs import resolve
from forkmind.history.read.request_reader import Origin, RequestReader
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Text, ToolCall
from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.upstream import completion

RULE = "Every order from the northern depot is refunded in full."
FILE = f"Opening hours are nine to five on weekdays. {RULE} Parcels leave the warehouse twice a day."
TASK = "Find out what the policy says about refunds."


class Agent:
    """One conversation, recorded a step at a time."""

    def __init__(self, recorder, *opening):
        self.recorder = recorder
        self.messages = list(opening)

    def answers(self, text, calls=()):
        self.node_id = self.recorder.chat(*self.messages, reply=text, calls=calls).node_id
        self.messages.append(completion(text, calls)["choices"][0]["message"])
        return self

    def calls(self, tool, text="", **args):
        self.call_id = f"call_{tool}_{len(self.messages)}"
        return self.answers(text, [(self.call_id, tool, args)])

    def gets(self, result):
        self.messages.append({"role": "tool", "tool_call_id": self.call_id, "content": result})
        return self

    def hears(self, text):
        self.messages.append(user(text))
        return self


@pytest.fixture
def recorder(box):
    with Recorder(box, "run1", count_steps=True) as recorder:
        yield recorder


@pytest.fixture
def agent(recorder):
    return Agent(recorder, system("You handle the orders of a small shop."), user("Settle order 7."))


@pytest.fixture
def trace(box):
    """A function that gives the origin of the last leaf with a text, or with None of the first result."""

    def origin(node_id, text=RULE):
        reader = RequestReader()
        with closing(open_database(box.settings())) as database, database.read() as connection:
            located = resolve(connection, node_id)
            dialect = dialect_named(located.node.dialect)
            request = reader.request(connection, located.node)
            cut = CutRequest(dialect, reader.expand(connection, dialect, request, Origin.of(located.attempt)))
            spans = [leaf for leaf in cut.leaves if (text in leaf.text if text else leaf.place.kind == "result")]
            return origin_of(connection, located, cut, spans[-1 if text else 0])

    return origin


def test_a_result_comes_from_outside_at_the_step_after_its_call(agent, trace):
    agent.calls("list").gets("a.txt").calls("read").gets(FILE).calls("list").gets("b.txt").answers("Done.")
    origin = trace(agent.node_id)
    assert origin.called_at.step == 2
    assert origin.brought_in.step == 3
    assert origin.writer is None


def test_the_system_prompt_comes_in_at_the_first_step(agent, trace):
    agent.calls("list").gets("a.txt").answers("Done.")
    assert trace(agent.node_id, "small shop").brought_in.step == 1


def test_a_short_text_that_recurs_has_the_step_of_its_own_message(agent, trace):
    agent.answers("Sure?").hears("yes").answers("Really?").hears("yes").answers("Well.").hears("go").answers("Done.")
    assert trace(agent.node_id, "yes").brought_in.step == 3


def test_the_models_own_text_leads_to_the_call_that_said_it(agent, trace):
    agent.calls("list").gets("a.txt").calls("list", RULE).gets("b.txt").calls("list").gets("c.txt").answers("Done.")
    writer = trace(agent.node_id).writer
    assert writer.kind == "own"
    assert writer.at.step == 2
    assert writer.is_in([Text(f"So: {RULE.lower()}")])
    assert not writer.is_in([Text("Something else.")])


def test_an_argument_leads_to_the_call_that_gave_it(agent, trace):
    agent.calls("read", page=3).gets("a").calls("read", page=4).gets("b").answers("Done.")
    writer = trace(agent.node_id, '"page": 3').writer
    assert writer.at.step == 1
    assert writer.tool == "read"
    assert writer.is_in([ToolCall("c", "read", {"page": 3})])


def test_a_turn_that_the_program_made_up_has_no_writer(recorder, trace):
    agent = Agent(recorder, user("An example."), assistant(RULE), user("Now you.")).answers("Done.")
    assert trace(agent.node_id).writer is None


@pytest.mark.both_engines
@pytest.mark.parametrize("wrap", [str, lambda report: json.dumps({"status": "done", "report": report})])
def test_a_report_leads_to_the_subagent_that_wrote_it(agent, recorder, trace, wrap):
    agent.calls("task", prompt=TASK)
    report = f'I read the "policy".\n{RULE}'
    subagent = Agent(recorder, user(TASK)).calls("read").gets("Nothing much.").answers(report)
    writer = trace(agent.gets(wrap(report)).answers("Done.").node_id).writer
    assert writer.kind == "report"
    assert writer.at.node == subagent.node_id
    assert not writer.quoted


@pytest.mark.parametrize("report", [RULE, f"Here is what I found in the policy. {RULE}"])
def test_a_report_that_quotes_a_file_is_followed_too(agent, recorder, trace, report):
    agent.calls("task", prompt=TASK)
    subagent = Agent(recorder, user(TASK)).calls("read").gets(FILE).answers(report)
    writer = trace(agent.gets(report).answers("Done.").node_id).writer
    assert writer.at.node == subagent.node_id
    assert writer.quoted


def test_a_subagents_task_leads_to_the_call_that_gave_it(agent, recorder, trace):
    agent.calls("task", description="Look into the shop's terms and conditions", prompt=f"{TASK} {RULE}")
    subagent = Agent(recorder, user(f"{TASK} {RULE}")).answers("Done.")
    assert trace(subagent.node_id).writer.at.node == agent.node_id


@pytest.mark.parametrize(("quotation", "file"), [(RULE, RULE), (FILE, FILE), (f"The policy says this. {RULE}", FILE)])
def test_a_model_that_quoted_a_file_did_not_write_it(agent, recorder, trace, quotation, file):
    Agent(recorder, user(TASK)).calls("read").gets(FILE).answers(quotation)
    agent.calls("read").gets(file).answers("Done.")
    assert trace(agent.node_id).writer is None


def test_a_sentence_that_two_long_texts_share_names_no_writer(agent, recorder, trace):
    essay = f"Shops differ widely in how they treat complaints. {RULE} Others would rather send a voucher instead."
    Agent(recorder, user("Write an essay.")).answers(essay)
    agent.calls("read").gets(FILE).answers("Done.")
    assert trace(agent.node_id).writer is None


@pytest.mark.parametrize(("run", "seen"), [("run1", FILE), (None, "Nothing much.")])
def test_a_summary_that_replaced_the_history_leads_to_its_call(box, trace, run, seen):
    with Recorder(box, run) as recorder:
        summary = f"We are settling order 7. {RULE}"
        before = Agent(recorder, user(TASK)).calls("read").gets(seen).hears("Summarise.").answers(summary)
        after = Agent(recorder, user(f"Earlier: {summary}")).calls("list").gets("a.txt").answers("Done.")
    writer = trace(after.node_id).writer
    assert writer.kind == "summary"
    assert writer.at.node == before.node_id


def test_a_note_that_the_model_saved_leads_to_the_call_that_saved_it(agent, recorder, trace):
    saver = Agent(recorder, user(TASK)).calls("write", path="notes.md", content=RULE)
    agent.calls("read").gets(f"# Notes\n{RULE}").answers("Done.")
    writer = trace(agent.node_id).writer
    assert writer.kind == "stored"
    assert writer.at.node == saver.node_id


def test_another_runs_reply_is_no_writer(box, agent, trace):
    with Recorder(box, "run0") as other:
        Agent(other, user(TASK)).answers(RULE)
    agent.calls("read").gets(RULE).answers("Done.")
    assert trace(agent.node_id).writer is None


@pytest.mark.parametrize(("name", "held"), [("messages", None), ("responses", "previous_response_id")])
def test_a_result_is_traced_in_the_other_dialects(record, trace, name, held):
    ids = record(name, held)
    origin = trace(ids[-1], None)
    assert origin.brought_in.node == ids[1]
    assert origin.called_at.node == ids[0]
