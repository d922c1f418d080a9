"""A pin holds each message and each large value once, in its file and in memory."""

import json
from pathlib import Path

import pytest

from forkmind import InputError, RouteAssertions, RunOptions
from forkmind.regression import fileformat
from forkmind.regression.credentials import hide_credentials
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.settings import load_settings
from tests.support import system, user
from tests.support.histories import changing_requests, screenshot, screenshot_requests
from tests.support.recording import Recorder
from tests.support.upstream import says


def steps_of(requests, dialect="chat"):
    answer = BaselineAnswer("OK", [])
    target = Target(dialect=dialect)
    return [Step(target=target, request=request, answer=answer, node_id=None, attempt_id=None) for request in requests]


def written(requests):
    test = Pinned(name="t", id="t", path=Path("t.json"), steps=steps_of(requests), assertions=RouteAssertions())
    return b"".join(fileformat.encode(test)).decode()


def read(document):
    return [step.request for step in fileformat.decode("trajectory", Path("t.json"), document).steps]


@pytest.mark.parametrize("seed", range(10))
def test_requests_read_back_as_they_were_however_the_client_changes_them(seed):
    requests = changing_requests(seed)
    assert json.dumps(read(json.loads(written(requests)))) == json.dumps(requests)


def test_a_system_prompt_that_changes_does_not_repeat_the_history():
    history = [user(f"question {number}." * 40) for number in range(10)]
    requests = [{"messages": [system(f"Step {step}"), *history[:step]]} for step in range(1, 10)]
    assert written(requests).count(history[0]["content"]) == 1


def test_a_plain_conversation_keeps_the_first_format():
    assert json.loads(written([{"messages": [user("Hello")]}]))["formatVersion"] == 1


@pytest.mark.parametrize(
    ("fields", "values", "named"),
    [
        ({"alsoKept": [{"start": 1, "count": 1, "at": 0}]}, {}, "reaches past"),
        ({"alsoKept": [{"start": 0, "count": 1, "at": 5}]}, {}, "`at`"),
        ({"alsoKept": [{"start": 0, "count": 1, "at": 0}] * 2}, {}, "more messages"),
        ({"text": {"$value": "a"}}, {}, "has no 'a'"),
        ({"text": {"$value": "a"}}, {"a": [{"$value": "a"}]}, "names itself"),
        ({"text": {"$value": "40"}}, {"0": "x"} | {str(n + 1): [{"$value": str(n)}] * 2 for n in range(40)}, "larger"),
    ],
)
def test_a_reference_that_does_not_fit_is_named(fields, values, named):
    document = json.loads(written([{"messages": [user("One")]}, {"messages": [user("Two")]}]))
    document["steps"][1] |= fields
    with pytest.raises(InputError, match=named):
        read(document | {"formatVersion": 2, "values": values})


def test_a_credential_in_a_shared_item_is_hidden_in_every_step_and_the_item_stays_shared(box):
    item = {"type": "tool_search_output", "tools": [{"type": "mcp", "authorization": "made0up1token2for3desk"}]}
    steps = steps_of([{"input": [item]}, {"input": [item, user("Go on")]}], "responses")
    (first, second), _ = hide_credentials(load_settings(box.dir, box.env), steps)
    assert second.request["input"][0]["tools"][0]["authorization"].startswith("{{env:")
    assert second.request["input"][0] is first.request["input"][0]


def test_a_screenshot_is_held_once_when_old_ones_are_dropped_also_after_an_update(box, project, upstream):
    requests = screenshot_requests(6)
    leaf = None
    with Recorder(box) as recorder:
        for request in requests:
            leaf = recorder.chat(*request["messages"], parent=leaf).node_id
    path = box.store / project.trajectories.pin(leaf, "screens").file
    assert [path.read_text().count(screenshot(step)) for step in range(6)] == [1] * 6
    upstream.script = says("OK")
    assert project.trajectories.run(RunOptions(update=True)).ok
    assert [seen.json for seen in upstream.seen] == requests
    assert [path.read_text().count(screenshot(step)) for step in range(6)] == [1] * 6
