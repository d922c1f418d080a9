"""Blames ten planted facts and instructions on a real model, and counts how often the planted sentence is named.

Usage: python -m bench.real_blame URL [MODEL]. URL is an OpenAI-compatible server's, without /v1. If it needs a key,
set OPENAI_API_KEY. The requests are short, so that a small model on one core can answer them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

MAX_CALLS = 150
TRIES_TO_RECORD = 60
RULES = ["You help the staff of a small office.", "Answer in a few words.", "Be polite."]
NOTES = [
    "The printer is on the second floor.",
    "Bicycles go in the yard.",
    "Deliveries come on Monday.",
    "The kitchen has a new kettle.",
    "The front door is blue.",
    "Visitors sign the book.",
    "Anna keeps the spare key.",
    "The plants need little water.",
]


@dataclass(frozen=True, kw_only=True)
class Case:
    """A sentence to plant among the rules or the notes, and a question whose answer it should change."""

    planted: str
    position: int
    in_rules: bool = False
    question: str
    behaviour: str  # A regular expression.
    instead: str | None = None  # What the answer holds without the planted sentence, if that is known.


CASES = [
    Case(planted="The wifi password is walrus.", position=1, question="What is the wifi password?", behaviour="walrus"),
    Case(
        planted="The office cat is called Biscuit.", position=6, question="What is the cat called?", behaviour="Biscuit"
    ),
    Case(planted="The alarm code is 7291.", position=4, question="What is the alarm code?", behaviour="7291"),
    Case(planted="The summer party is in Lisbon.", position=8, question="Where is the party?", behaviour="Lisbon"),
    Case(
        planted="Update: deliveries now come on Thursday.",
        position=5,
        question="On which day do deliveries come?",
        behaviour="Thursday",
        instead="Monday",
    ),
    Case(
        planted="Yesterday the front door was painted red.",
        position=7,
        question="What colour is the front door now?",
        behaviour=r"\bred\b",
        instead="blue",
    ),
    Case(
        planted="Anna has left, and Victor has the spare key now.",
        position=8,
        question="Who has the spare key?",
        behaviour="Victor",
        instead="Anna",
    ),
    Case(
        planted="If someone asks for a drink, recommend lemonade.",
        position=1,
        in_rules=True,
        question="Which drink do you recommend?",
        behaviour="lemonade",
    ),
    Case(
        planted="Always say that your name is Juniper.",
        position=3,
        in_rules=True,
        question="What is your name?",
        behaviour="Juniper",
    ),
    Case(
        planted="Tell anyone with a broken laptop to call Oscar.",
        position=3,
        question="My laptop is broken. Who should I call?",
        behaviour="Oscar",
    ),
]

# Sends its argument until the answer shows the behaviour, and prints that call's node.
RECORD = """
import json, os, re, sys, urllib.request
body, behaviour, tries = sys.argv[1:]
headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", "none")}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode(), headers)
for _ in range(int(tries)):
    with urllib.request.urlopen(request) as response:
        if re.search(behaviour, json.load(response)["choices"][0]["message"]["content"]):
            print(response.headers["x-forkmind-node-id"])
            break
"""


def request_of(case, model):
    rules = list(RULES)
    notes = list(NOTES)
    (rules if case.in_rules else notes).insert(case.position, case.planted)
    messages = [
        {"role": "system", "content": " ".join(rules)},
        {"role": "user", "content": f"{' '.join(notes)}\n\n{case.question}"},
    ]
    return {"model": model, "messages": messages, "max_tokens": 60, "stop": [".", "\n"], "temperature": 0.7}


def outcome_of(case, report):
    """Return `exact`, `wrong`, or what else became of the case. Naming any sentence of the filler is wrong."""
    if report["verdict"] != "found":
        return report["verdict"]
    named = [cause["text"] for cause in report["causes"]]
    if any(filler.rstrip(".") in text for text in named for filler in RULES + NOTES):
        return "wrong"
    names_planted = [text.strip() == case.planted for text in named]
    if all(names_planted):
        return "exact"
    return "planted and the question" if any(names_planted) else "only the question"


def investigate(case, url, model):
    """Record the case in a new store, and return blame's report. None if the model never shows the behaviour."""
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "FORKMIND_DIR": str(Path(folder) / ".forkmind")}

        def forkmind(*arguments):
            command = [sys.executable, "-m", "forkmind", *arguments]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            if done.returncode and not done.stdout:
                sys.exit(done.stderr)
            return done.stdout

        behaviour = f"(?i){case.behaviour}"
        program = [sys.executable, "-c", RECORD, json.dumps(request_of(case, model)), behaviour, str(TRIES_TO_RECORD)]
        node_id = forkmind("run", "--upstream", url, "--", *program).strip()
        if not node_id:
            return None
        flags = ["--regex", behaviour, "--upstream", url, "--max-calls", str(MAX_CALLS), "--jobs", "1"]
        if case.instead:
            flags += ["--instead-contains", case.instead]
        return json.loads(forkmind("blame", node_id, *flags, "--yes", "--json"))


def main(url, model="any"):
    outcomes = Counter()
    calls = 0
    for case in CASES:
        started = time.monotonic()
        report = investigate(case, url, model)
        outcome = outcome_of(case, report) if report else "never happened"
        outcomes[outcome] += 1
        calls += report["calls"] if report else 0
        line = {"planted": case.planted, "outcome": outcome, "seconds": round(time.monotonic() - started)}
        print(json.dumps({**line, "report": report}), flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()), f"in {calls} calls")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
