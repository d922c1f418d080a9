"""Serving a run's other calls again. The programs are threads of the test, behind the hooks of a real rerun."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.history.files.opening import open_database
from forkmind.timetravel.matching import Masks
from forkmind.timetravel.rerun.execution import prepare_execution
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import plan_rerun
from forkmind.timetravel.rerun.result import result_of
from tests.support.other_calls import EMBEDDER, Provider, call_everything


class Runs:
    """Records and reruns programs, which are functions of the proxy's URL. `learnt` is what the last one returned."""

    def __init__(self, box, database):
        self._box = box
        self._database = database

    def record(self, program):
        self.recorded = self._execute(program, hooks=())

    def _execute(self, program, hooks):
        run = new_run(None, ["true"], str(self._box.dir))
        with embedded_proxy(self._box.settings(), self._database, run, {}, hooks) as proxy:
            self.learnt = program(proxy.url)
        return run

    def rerun(self, program, **options):
        box = self._box
        plan = plan_rerun(box.settings(), self._database, self.recorded.id, [], box.dir, RerunOptions(**options))
        execution = prepare_execution(plan, plan.options.edit, box.dir)
        self.last = self._execute(program, execution.hooks.in_order)
        return result_of(plan, execution, self.last)


@pytest.fixture
def runs(box, upstream):
    upstream.script = Provider()
    with closing(open_database(box.settings(), to_record=True)) as database:
        yield Runs(box, database)


def posting(*calls, threads=1):
    """Returns a program that posts each (path, body), and learns the answers."""

    def program(url):
        with httpx.Client(verify=False, trust_env=False) as client, ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda call: client.post(f"{url}/v1{call[0]}", json=call[1]).json(), calls))

    return program


def embed(text):
    return "/embeddings", {"model": EMBEDDER, "input": text}


def turn(text):
    return "/chat/completions", {"model": "m", "messages": [{"role": "user", "content": text}]}


def test_the_sdks_learn_the_same_offline_also_from_a_rerun(box, upstream, runs):
    runs.record(call_everything)
    recorded = runs.learnt
    [paid] = box.json("runs")["items"]
    upstream.reset()
    for _ in range(2):
        result = runs.rerun(call_everything, offline=True, strict=True)
        assert runs.learnt == recorded
        assert result.failure is None
        assert result.served == 3
        assert result.other_served == 12
        assert result.input_tokens_saved == paid["totals"]["inputTokens"]
        assert result.cost_saved == pytest.approx(paid["totals"]["cost"])
        served = box.json("runs")["items"][0]["totals"]
        assert served == paid["totals"] | {"inputTokens": 0, "outputTokens": 0, "cost": 0}
        runs.recorded = runs.last
    assert upstream.seen == []


def test_concurrent_calls_get_their_own_answers_and_equal_ones_each_once(runs):
    calls = [embed(text) for text in "aabbccdd"]
    runs.record(posting(*calls, threads=8))
    recorded = runs.learnt
    assert runs.rerun(posting(*reversed(calls), threads=8), offline=True, strict=True).ok
    for index in range(0, 8, 2):
        assert runs.learnt[::-1][index : index + 2] in (recorded[index : index + 2], recorded[index : index + 2][::-1])


def test_an_embedding_may_be_asked_for_more_often_but_not_a_completion(runs):
    complete = ("/completions", {"model": "m", "prompt": "a"})
    runs.record(posting(embed("a"), complete))
    result = runs.rerun(posting(embed("a"), embed("a"), complete, complete), offline=True)
    assert runs.learnt[1] == runs.learnt[0]
    assert "POST /v1/completions is repeated more often than it was recorded" in result.failure


def test_a_miss_is_refused_offline_with_its_difference(upstream, runs):
    runs.record(posting(embed("at noon")))
    result = runs.rerun(posting(embed("at night")), offline=True)
    assert 'at input\n  old: "at noon"\n  new: "at night"' in runs.learnt[0]["error"]["message"]
    assert result.failure == "A request was refused: POST /v1/embeddings differs from the recorded one at input"
    assert result.refused == 1
    assert len(upstream.seen) == 1


@pytest.mark.parametrize("masks", [Masks(text=["no+n|night"]), Masks(fields=["input"])])
def test_masks_apply(runs, masks):
    runs.record(posting(embed("at noon")))
    assert runs.rerun(posting(embed("at night")), offline=True, masks=masks).ok


@pytest.mark.parametrize(("offline", "live", "refused"), [(True, 0, 1), (False, 1, 0)])
def test_a_run_without_other_calls_lets_them_through_only_online(runs, offline, live, refused):
    runs.record(posting(turn("a")))
    result = runs.rerun(posting(embed("a"), turn("a")), offline=offline)
    assert result.other_live == live
    assert result.refused == refused


@pytest.mark.parametrize(("live_from", "served"), [(1, 0), (2, 2), (3, 3)])
def test_other_calls_go_live_once_the_live_step_has_begun(runs, live_from, served):
    program = posting(embed("a"), turn("a"), embed("b"), turn("b"), embed("c"))
    runs.record(program)
    result = runs.rerun(program, live_from=live_from, strict=True)
    assert result.ok
    assert result.other_served == served
    assert result.other_live == 3 - served


def test_strict_fails_on_an_other_call_that_was_not_made(runs):
    runs.record(posting(embed("a"), turn("a")))
    assert "first POST /v1/embeddings" in runs.rerun(posting(turn("a")), offline=True, strict=True).failure


def test_a_miss_proposes_the_mask_for_a_clock(runs):
    runs.record(posting(embed("at 10:01:02")))
    later = posting(embed("at 11:30:00"))
    [remedy] = runs.rerun(later, offline=True).remedies
    assert remedy.reason.startswith("POST /v1/embeddings differs only in a clock")
    assert runs.rerun(later, offline=True, masks=Masks(text=remedy.values)).ok


def counting_before_its_turn(task, result):
    call = {"id": "c1", "type": "function", "function": {"name": "test", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Test it"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]
    items = [
        {"role": "user", "content": task},
        {"type": "function_call", "call_id": "c1", "name": "test", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": result},
    ]
    second_turn = ("/chat/completions", {"model": "m", "messages": messages})
    return posting(turn("Test it"), ("/responses/input_tokens", {"model": "m", "input": items}), second_turn)


def test_a_token_count_may_drift_in_observations_only(runs):
    runs.record(counting_before_its_turn("Test it", "all green"))
    recorded = runs.learnt
    drifted = counting_before_its_turn("Test it", "all fine")
    assert runs.rerun(drifted, offline=True).refused == 2
    result = runs.rerun(drifted, offline=True, allow_drift=True)
    assert runs.learnt == recorded
    assert {drift.step for drift in result.drift} == {2}
    assert runs.rerun(counting_before_its_turn("Skip it", "all fine"), offline=True, allow_drift=True).refused == 1


def adding_item(text):
    def program(url):
        [conversation] = posting(("/conversations", {}))(url)
        return posting(turn("a"), (f"/conversations/{conversation['id']}/items", {"items": [text]}))(url)

    return program


@pytest.mark.parametrize(("options", "ok"), [({}, False), ({"live_from": 2}, True)])
def test_the_recorded_conversation_gains_no_items(upstream, runs, options, ok):
    runs.record(adding_item("old"))
    assert runs.rerun(adding_item("new"), **options).ok == ok
    assert [seen.path for seen in upstream.seen].count("/v1/conversations/conv_1/items") == 1


EMBEDDING_PROGRAM = """
import os, urllib.request
print(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/embeddings", b'{"model":"m","input":"a"}').read())
"""


def test_a_program_that_only_embeds_reruns_offline(box, upstream):
    upstream.script = Provider()
    recorded = box.cli("run", "--", sys.executable, "-c", EMBEDDING_PROGRAM)
    again = box.cli("rerun", "last", "--offline")
    assert again.out == recorded.out
    assert "1 other call served" in again.err
    assert len(upstream.seen) == 1
