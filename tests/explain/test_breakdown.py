"""Where `explain` says that a run's tokens and money went."""

import random
from collections import Counter
from contextlib import closing

import pytest
from pytest import approx

from forkmind.explain.context import first_difference
from forkmind.explain.reading import read_run
from forkmind.history.files.opening import open_database
from forkmind.store import blobs
from tests.support import assistant, encode, system, user
from tests.support.agents import Agent, recorded_run
from tests.support.histories import changing_requests
from tests.support.sandbox import CHAT
from tests.support.upstream import completion

PRICES = "[prices.m]\ninput = 10\noutput = 50\ncache_read = 1\ncache_write = 20\n"
PAGE = "word " * 800
TOOLS = [{"type": "function", "function": {"name": name, "description": "Does it. " * 50}} for name in ("read", "mail")]


@pytest.fixture
def priced(box):
    box.configure_project(PRICES)


def send(recorder, request, tokens, cached=None, calls=()):
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": cached}}
    recorder.call(CHAT, {"model": "m", **request}, completion("", calls, usage=usage))


def by_name(explanation):
    return {(share.kind, share.name): share for share in explanation.shares}


@pytest.fixture
def run(box, priced):
    """Its second step has all of the first in the cache."""
    calls = [("call_1", "read", {"page": 1})]
    opening = [system("Be careful. " * 100), user("Go.")]
    answered = [
        completion("", calls)["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "call_1", "content": PAGE},
    ]
    with recorded_run(box) as recorder:
        send(recorder, {"tools": TOOLS, "messages": opening}, 570, calls=calls)
        send(recorder, {"tools": TOOLS, "messages": opening + answered}, 1600, cached=570)


@pytest.mark.both_engines
def test_the_parts_add_up_to_the_runs_totals(run, project):
    explanation = project.explain("fix")
    assert explanation.input_tokens == 2170
    assert sum(share.tokens for share in explanation.shares) == 2170
    assert sum(share.cached_tokens for share in explanation.shares) == 570
    assert [sum(step.parts.values()) for step in explanation.steps] == [570, 1600]
    assert explanation.cost == approx(project.run("fix").totals.cost)
    assert sum(share.cost for share in explanation.shares) + explanation.output_cost == approx(explanation.cost)
    assert explanation.output_cost == approx(20 * 50e-6)


def test_the_start_of_a_request_is_priced_as_cached(run, project):
    shares = by_name(project.explain("fix"))
    mail, page = shares["tool", "mail"], shares["result", "read"]
    assert mail.calls == 0
    assert shares["tool", "read"].calls == 1
    assert mail.cost == approx(mail.tokens / 2 * (10e-6 + 1e-6), rel=0.02)
    assert page.cached_tokens == 0
    assert page.cost == approx(page.tokens * 10e-6, rel=0.01)


def test_a_cache_write_is_priced_as_one(box, priced, project):
    usage = {"input_tokens": 1000, "cache_creation_input_tokens": 1000, "output_tokens": 1}
    reply = {"type": "message", "model": "m", "content": [], "stop_reason": "end_turn", "usage": usage}
    with recorded_run(box) as recorder:
        recorder.call("/v1/messages", {"model": "m", "system": PAGE, "messages": [user(PAGE)]}, reply)
    costs = {share.kind: share.cost for share in project.explain().shares}
    assert costs == {"system": approx(0.02), "user": approx(0.01)}


@pytest.mark.parametrize("seed", range(3))
def test_the_sums_are_those_of_reading_every_request_whole(box, priced, seed):
    chance = random.Random(seed)
    with recorded_run(box) as recorder:
        for request in changing_requests(seed):
            tokens = len(encode(request))
            send(recorder, request, tokens, cached=chance.randrange(tokens))
    settings = box.settings()
    with closing(open_database(settings)) as database, database.read() as connection:
        run = read_run(connection, "abc123", settings)
    costs = Counter()
    for step, before in zip(run.steps, [run.steps[0], *run.steps], strict=False):
        cached_left = step.reply.usage.cached
        for piece in step.context.pieces():
            tokens = piece.size * step.scale
            cached = min(tokens, cached_left)
            cached_left -= cached
            costs[piece] += cached * 1e-6 + (tokens - cached) * 10e-6
        shared = first_difference(before.context, step.context)
        assert (
            list(step.context.pieces())[: shared.shared_count] == list(before.context.pieces())[: shared.shared_count]
        )
        assert shared.old is None or shared.old is not shared.new
    assert [piece.carried.cost for piece in run.pieces] == approx([costs[piece] for piece in run.pieces])


def test_every_dialect_has_the_same_kinds_of_share(record, project, dialect):
    explanation = project.explain(record(dialect)[-1])
    assert [step.step for step in explanation.steps] == [1, 2, 3, 4]
    assert {"system", "tool", "result", "user", "assistant"} <= {share.kind for share in explanation.shares}
    assert ("result", "(unknown)") not in by_name(explanation)


@pytest.mark.parametrize("held", ["previous_response_id", "conversation", "item_reference"])
def test_history_that_the_provider_holds_is_counted(record, project, held):
    def pieces(explanation):
        return {name: share.pieces for name, share in by_name(explanation).items()}

    explanation = project.explain(record("responses", held)[-1])
    assert pieces(explanation) == pieces(project.explain(record("responses")[-1]))
    assert "user" in explanation.steps[-1].parts


def test_history_that_was_not_recorded_is_not_blamed_on_the_rest(box, project):
    reply = {"object": "response", "status": "completed", "output": [], "usage": {"input_tokens": 9000}}
    with recorded_run(box) as recorder:
        recorder.call("/v1/responses", {"model": "m", "previous_response_id": "resp_0", "input": "Go on."}, reply)
    explanation = project.explain()
    assert explanation.steps[0].parts["other"] > 8900
    assert "provider holds" in explanation.notes[0]


def test_an_image_is_not_sized_by_its_bytes(box, project):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    with recorded_run(box) as recorder:
        send(recorder, {"messages": [system(PAGE), user([image])]}, 2200)
    assert project.explain().steps[0].parts["media"] == approx(1200, rel=0.05)


def test_observations_count_as_results(box, project):
    with recorded_run(box) as recorder:
        Agent(recorder, "Go.").says("```bash\nls\n```").hears(PAGE).says("Done.").hears("Thanks.").says("Bye.")
    shares = by_name(project.explain())
    assert shares["result", "(observations)"].pieces == 1
    assert shares["user", None].pieces == 2


def test_a_persons_answer_to_a_code_block_is_no_observation(box, project):
    with recorded_run(box) as recorder:
        send(recorder, {"tools": TOOLS, "messages": [user("How?"), assistant("```\nls\n```"), user("Why?")]}, 300)
    assert "result" not in project.explain().steps[0].parts


def test_a_refused_step_is_shown_and_not_summed(box, priced, project):
    with recorded_run(box) as recorder:
        Agent(recorder, "Go.").fails().says("Done.")
    explanation = project.explain()
    assert [step.state for step in explanation.steps] == ["error", "complete"]
    assert explanation.input_tokens == 10
    assert explanation.unpriced == 0
    assert len(explanation.conversations) == 1


def test_what_is_unknown_is_null(box, project):
    with recorded_run(box) as recorder:
        recorder.call(CHAT, {"model": "m", "messages": [user(PAGE)]}, completion(usage=None))
    explanation = project.explain()
    assert explanation.cost is None
    assert explanation.shares[0].cost is None
    assert explanation.output_tokens is None
    assert explanation.uncounted == 1
    assert explanation.input_tokens == approx(1000, rel=0.01)


@pytest.mark.parametrize("body", [b"not json \xff", b"[]", b"{}", b'{"messages":[null,7,[]],"tools":[1,null]}'])
def test_a_strange_request_is_counted(box, project, body):
    with recorded_run(box) as recorder:
        recorder.call(CHAT, body, completion())
    assert sum(share.tokens for share in project.explain().shares) == 10


def test_a_subagent_has_its_own_share(box, priced, project):
    task = "Find every caller of the parser."
    with recorded_run(box) as recorder:
        lead = Agent(recorder, "Fix it.").calls(("delegate", {"task": task}))
        Agent(recorder, task, prompt="You search.").says("There are three callers in all.")
        lead.gets("There are three callers in all.").says("Done.")
    explanation = project.explain()
    assert [(found.started_by, found.steps) for found in explanation.conversations] == [(None, 2), (1, 1)]
    assert ("system", "You search.") in by_name(explanation)
    assert [step.step for step in project.explain("fix:3").steps] == [1, 3]
    assert "1 subagent" in box.cli("explain").out


def test_each_piece_is_read_once(box, project, monkeypatch):
    with recorded_run(box) as recorder:
        agent = Agent(recorder, "Go.")
        for page in range(40):
            agent.messages[0] = system(f"Minute {page}.")
            agent.calls(("read", {"page": page})).gets(f"Page {page}.")
    unpacked = Counter()
    unpack = blobs.unpack
    monkeypatch.setattr(blobs, "unpack", lambda data: unpacked.update([data]) or unpack(data))
    explanation = project.explain()
    assert max(unpacked.values()) == 1
    assert by_name(explanation)["system", "Minute 0."].pieces == 40


def test_the_command_prints_the_shares(box, run):
    printed = box.cli("explain").out
    assert "2,170 in (26% cached)" in printed
    assert "mail (0 calls)" in printed
    assert "estimates" in printed
    assert box.json("explain", "run:fix")["estimated"] is True


def test_recorded_text_cannot_steer_the_terminal(box):
    with recorded_run(box) as recorder:
        Agent(recorder, "Go.").calls(("\x1b[2J[bold]", {})).gets("a").says("Done.")
    printed = box.cli("explain").out
    assert "\x1b" not in printed
    assert "[bold]" in printed


def test_a_limit_on_cost_is_a_gate(box, run):
    box.cli("explain", "--max-cost", 1, "--fail-on", "loop,retries")
    assert "over the limit of $0.001" in box.cli("explain", "--max-cost", 0.001, code=1).err


def test_an_unknown_cost_fails_the_gate(box):
    with recorded_run(box) as recorder:
        Agent(recorder, "Go.").says("Done.")
    assert "unknown" in box.cli("explain", "--max-cost", 100, code=1).err


def test_a_run_without_steps_fails_only_a_gate(box):
    with recorded_run(box):
        pass
    assert box.json("explain")["steps"] == []
    assert "nothing to check" in box.cli("explain", "--fail-on", "any", code=1).err


@pytest.mark.parametrize("flags", [("--fail-on", "loops"), ("--fail-on", ""), ("--max-cost", "nan"), ("nowhere",)])
def test_bad_input_is_refused(box, run, flags):
    box.cli("explain", *flags, code=2)


def test_http_explains_a_run(served):
    with recorded_run(served, "a/b") as recorder:
        Agent(recorder, "Go.").says("Done.")
    assert served.get("/api/explain?ref=a/b")["inputTokens"] == 10


@pytest.mark.parametrize("beside", [[], [("call_1", "status", {})]])
def test_calls_that_share_an_id_and_a_result_are_told_apart(box, project, beside):
    """Some servers give every call the same id."""
    messages = [user("Go.")]
    with recorded_run(box) as recorder:
        for page in range(9):
            calls = [("call_0", "write" if page else "open", {"page": page}), *beside]
            send(recorder, {"messages": messages}, 100 * (page + 1), calls=calls)
            messages += [completion("", calls)["choices"][0]["message"]]
            messages += [{"role": "tool", "tool_call_id": call[0], "content": "Done."} for call in calls]
    explanation = project.explain()
    assert explanation.findings == []
    assert by_name(explanation)["result", "write"].pieces == 7
