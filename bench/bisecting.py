"""How often bisect names the bad step of 24, and in how many reruns, beside timefork."""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import uuid
from typing import NamedTuple

from bench import rivals
from bench.common import Figure, Skipped, sandbox, scaled
from forkmind.blame.bisect.models import DEFAULT_MAX_RERUNS
from tests.support import encode
from tests.support.luck import STEPS, simulate, spoiled, stepless
from tests.support.upstream import Answer, Upstream, completion

# Each has the rate of passing, and the right verdict if that is no step.
SIMULATED = {
    "no luck": (spoiled(), None),
    "70% saved": (spoiled(saving=0.7), None),
    "50% saved": (spoiled(saving=0.5), None),
    "30% saved": (spoiled(saving=0.3), None),
    "80% saved, 10% recover": (spoiled(saving=0.8, recovery=0.1), None),
    "3% of answers slip": (spoiled(slip=0.03), None),
    "always fails": (stepless(0), "always"),
    "flaky check": (stepless(0.5), "not-reproduced"),
}

# Runs timefork's own search, with its command's limit, on the same rates. Its steps count from 0.
TIMEFORK_SEARCH = """
import json, random, sys
from timefork.bisect import bisect
repeats, trials = json.load(sys.stdin)
rng, results = random.Random(2), []
for rates in trials:
    reruns = []
    def probe(step):
        reruns.append(step)
        return rng.random() < rates[-1 if step is None else step]
    found = bisect(probe, len(rates) - 1, repeats=repeats, max_probes=24 * repeats)
    verdict = {"deterministic": "always", "not_reproducible": "not-reproduced"}.get(found.verdict.value)
    results.append([verdict if found.culprit is None else found.culprit + 1, len(reruns)])
print(json.dumps(results))
"""

# Fails if a slip is in its ledger, which it starts anew with "w" and adds to with "a".
WORKER = f"""
import json, os, sys, urllib.request as u
messages = [{{"role": "user", "content": "Copy the figures."}}]
with open("ledger.txt", sys.argv[1]) as ledger:
    for step in range({STEPS}):
        body = json.dumps({{"model": "m", "messages": messages}}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = json.load(u.urlopen(u.Request(url, body, {{"content-type": "application/json"}})))
        messages += [reply["choices"][0]["message"], {{"role": "user", "content": "Next."}}]
        print(messages[-2]["content"], file=ledger)
sys.exit("slip" in open("ledger.txt").read())
"""


class Outcome(NamedTuple):
    """What one search said, which is None if it gave no verdict, and what it took."""

    said: int | str | None
    reruns: int


def _figure(name, outcomes, truths, **target):
    exact = statistics.mean(outcome.said == truth for outcome, truth in zip(outcomes, truths, strict=True))
    undecided = statistics.mean(outcome.said is None for outcome in outcomes)
    reruns = statistics.mean(outcome.reruns for outcome in outcomes)
    detail = f"{abs(1 - exact - undecided):.1%} wrong, {undecided:.1%} undecided, {reruns:.1f} reruns"
    return Figure(name, exact, f"{exact:.1%} exact, {detail}", **target)


def _simulated(name, pass_rate, verdict, has_timefork):
    rng = random.Random(1)
    bad_steps = [rng.randint(1, STEPS) for _ in range(scaled(200))]
    truths = [verdict or step for step in bad_steps]
    searches = (simulate(pass_rate, step, rng, max_reruns=DEFAULT_MAX_RERUNS) for step in bad_steps)
    outcomes = [Outcome(search.conclusion, len(asked)) for search, asked in searches]
    yield _figure(f"{name}: ForkMind", outcomes, truths, at_least=1 if name == "no luck" else None)

    trials = [[pass_rate(step, bad_step, STEPS) for step in range(1, STEPS + 2)] for bad_step in bad_steps]
    for repeats in (1, 5) if has_timefork else ():
        command = [rivals.folder_of("timefork") / "bin/python", "-I", "-c", TIMEFORK_SEARCH]
        done = subprocess.run(command, input=encode([repeats, trials]), env={}, capture_output=True, check=True)
        outcomes = [Outcome(*result) for result in json.loads(done.stdout)]
        yield _figure(f"{name}: timefork, {repeats} draws", outcomes, truths)


def _model(slips_at):
    def answer(seen):
        step = len(seen.json["messages"]) // 2 + 1
        return Answer([encode(completion(f"{'slip' if step == slips_at else 'fine'} {uuid.uuid4().hex}"))])

    return answer


def _with_forkmind(box, upstream, command):
    box.cli("run", "--workspace", ".", "--", *command, code=1)
    upstream.script = _model(None)
    report = box.json("bisect", "last", "--yes")
    return Outcome(report["step"], len(report["probes"]))


def _with_timefork(box, upstream, command):
    env = {"HOME": str(box.home), "PATH": os.defpath, "LANG": "C.UTF-8", "TIMEFORK_TAPE": str(box.home / "tape")}
    env |= {f"TIMEFORK_UPSTREAM_{name}": upstream.url for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "DEFAULT")}

    def timefork(*words):
        program = rivals.folder_of("timefork") / "bin/timefork"
        return subprocess.run([program, *words], cwd=box.dir, env=env, capture_output=True, text=True).stdout

    timefork("record", "--", *command)
    upstream.script = _model(None)
    printed = timefork("bisect", "last")
    reruns = len(re.findall("replay unchanged|live from step", printed))
    assert reruns, printed
    if found := re.search(r"step (\d+) is the step that broke it", printed):
        return Outcome(int(found[1]) + 1, reruns)
    return Outcome("always" if "fails reliably" in " ".join(printed.split()) else None, reruns)


def _whole(name, ledger_mode, tool, bisect_with):
    bad_steps = random.Random(1).sample(range(1, STEPS + 1), scaled(2))
    outcomes = []
    for bad_step in bad_steps:
        with Upstream(_model(bad_step)) as upstream, sandbox(upstream.url) as box:
            (box.dir / "worker.py").write_text(WORKER)
            outcomes.append(bisect_with(box, upstream, [sys.executable, "worker.py", ledger_mode]))
    return _figure(f"{name}: {tool}", outcomes, bad_steps, at_least=1 if tool == "ForkMind" else None)


def measure():
    problem = rivals.install("timefork")
    if problem:
        yield Skipped("timefork", problem)
    for name, (pass_rate, verdict) in SIMULATED.items():
        yield from _simulated(name, pass_rate, verdict, has_timefork=not problem)
    for name, ledger_mode in (("a real program", "w"), ("one that leaves a file", "a")):
        yield _whole(name, ledger_mode, "ForkMind", _with_forkmind)
        if not problem:
            yield _whole(name, ledger_mode, "timefork", _with_timefork)
