"""The trip planner example, from start to finish."""

import json
import runpy
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT, encode
from tests.support.upstream import Answer, completion

EXAMPLE = ROOT / "examples/trip_planner"
NAMES = ["control", "thorough", "minimal", "cost"]


def run_example(place, **env):
    """Its output, its results folder and each agent's plan."""
    done = subprocess.run(
        [sys.executable, EXAMPLE / "run.py"],
        cwd=place.dir,
        env={**place.env, **env},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [results] = (place.dir / "trip/.forkmind/results").iterdir()
    plans = {name: (results / "files" / name / "plan.md").read_text() for name in NAMES}
    assert (place.dir / "trip/work/plan.md").read_text() == plans["control"]
    summary = done.stdout.partition("The pause was")[2]
    assert all(f"{name}: finished" in summary and textwrap.indent(plans[name], "    ") in summary for name in NAMES)
    return done.stdout, results, plans


@pytest.mark.parametrize("model", ["scripted", "endpoint"])
def test_the_trip_is_researched_once_and_planned_four_ways(place, upstream, model):
    reply_to = runpy.run_path(EXAMPLE / "scripted_model.py")["reply_to"]
    upstream.script = lambda seen: Answer(
        [
            encode(
                completion(choices=[{"index": 0, "message": reply_to(seen.json["messages"]), "finish_reason": "stop"}])
            )
        ]
    )
    endpoint = {"LLM_BASE_URL": f"{upstream.url}/api/v1", "LLM_API_KEY": "trip-key", "LLM_MODEL": "mine"}
    output, results, plans = run_example(place, **(endpoint if model == "endpoint" else {}))

    before, after = output.split("Branching into")
    shared = [line for line in before.splitlines() if line.startswith(("get_weather", "search_places"))]
    later = after + "".join((results / f"{name}.log").read_text() for name in NAMES[1:])
    assert len(shared) == len(set(shared)) == 3
    assert [line for line in shared if line in later] == []
    assert later.count("search_places {'city': 'Osaka', 'kind': 'sights'}") == 4
    agents = json.loads((results / "summary.json").read_text())["agents"]
    assert [(agent["name"], agent["calls"]) for agent in agents] == list(zip(NAMES, (2, 4, 2, 4), strict=True))

    assert len(set(plans.values())) == 4
    assert all("Kyoto" in plan and "Osaka" in plan for plan in plans.values())
    assert [name for name in NAMES if "Nishiki Market" in plans[name]] == ["thorough"]
    assert [name for name in NAMES if "Total: 0 yen" in plans[name]] == ["cost"]
    assert min(NAMES, key=lambda name: len(plans[name])) == "minimal"

    assert ("Model: scripted" in output) == (model == "scripted")
    if model == "endpoint":
        sent = {(seen.path, seen.headers["authorization"], seen.json["model"]) for seen in upstream.seen}
        assert sent == {("/api/v1/chat/completions", "Bearer trip-key", "mine")}
        steps = [sum(message["role"] == "tool" for message in seen.json["messages"]) for seen in upstream.seen]
        assert [steps.count(step) for step in range(4)] == [1, 1, 1, 4]
    else:
        assert upstream.seen == []


def test_a_model_that_answers_at_once_is_still_branched(place, upstream):
    upstream.script = lambda seen: Answer([encode(completion(str(seen.json["messages"])))])
    _, _, plans = run_example(place, LLM_BASE_URL=f"{upstream.url}/v1")
    assert len(set(plans.values())) == 4
    assert len(upstream.seen) == 5
    assert [name for name in NAMES if "Be minimal" in plans[name]] == ["minimal"]
