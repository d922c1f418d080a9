"""A store that has been worked in, where most nodes have several attempts of several kinds.

A task of two steps is recorded twice, as the runs `first` and `second`. Its opening gets a different answer each time,
and its closing is one node, since both answers end in the same tool call. Everything else comes after those runs.
"""

import sys
from dataclasses import dataclass

from forkmind import Edit
from tests.support import encode
from tests.support.upstream import Answer, completion, says

AGENT = """
import json, os, sys, urllib.request

def ask(messages):
    body = json.dumps({"model": "m", "messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

messages = [{"role": "user", "content": sys.argv[1]}]
[call] = ask(messages)["tool_calls"]
messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
messages.append({"role": "tool", "tool_call_id": call["id"], "content": "Paris"})
ask(messages)
"""


@dataclass(kw_only=True)
class LivedIn:
    """The ids of the store's nodes. Each comment lists the node's attempts, oldest first."""

    opening: str  # `first`, `second`, served in `offline`.
    closing: str  # `first`, `second`, a failed resend, a passing test, a failing test, served in `offline`.
    fork: str  # Two samples of an edit of `closing`.
    refused: str  # Refused in the run `refused`.


def live_in(box, upstream):
    """Fills a sandbox's store. The closing node has the tag `answer`, and is pinned as the case `capital`."""
    (box.dir / "agent.py").write_text(AGENT)
    program = (sys.executable, "agent.py")
    project = box.open()

    _record(box, upstream, "first", program, answer="The capital is Paris.")
    _record(box, upstream, "second", program, answer="Paris is the capital.")
    closing, opening = (step.id for step in project.steps("second").items)
    project.tag("answer", closing)
    project.regressions.pin("answer", "capital")

    samples = iter(["A bold sample.", "A bolder sample."])
    upstream.script = lambda seen: says(next(samples))(seen)
    project.fork("answer", Edit(hint="Be bold."), samples=2)
    fork = project.node("HEAD").id

    upstream.always(Answer([encode({"error": {"message": "Out of credit."}})], status=400))
    project.fork("answer", Edit())

    upstream.script = says("Paris is the capital.")
    assert project.regressions.run().ok
    upstream.always(completion("No idea today.", [("call_shrug", "shrug", {"times": 2})]))
    assert not project.regressions.run().ok

    box.cli("rerun", "first", "--offline", "--name", "offline")
    box.cli("rerun", "first", "--offline", "--name", "refused", "--", *program, "The largest city?", code=1)
    [refused] = project.steps("refused").items

    upstream.reset()
    return LivedIn(opening=opening, closing=closing, fork=fork, refused=refused.id)


def _record(box, upstream, name, program, answer):
    lookup = completion(f"Looking it up for the {name} time.", [("call_atlas", "atlas", {"country": "France"})])
    replies = iter([lookup, completion(answer)])
    upstream.script = lambda seen: Answer([encode(next(replies))])
    box.cli("run", "--name", name, "--", *program, "The capital?")
