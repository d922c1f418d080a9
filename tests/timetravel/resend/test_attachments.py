"""A replay drops the screenshots that the client dropped."""

import pytest

from forkmind import Edit
from tests.support import user
from tests.timetravel.resend.clients import FORMATS, Said
from tests.timetravel.resend.test_cursor import answer_with, record_path

STEPS = 6
GONE = {"type": "text", "text": "An older screenshot."}


def looks(era, step):
    return Said(tag=f"{era}{step}", thought="", text="", calls=[(f"call_{era}{step}", "screen")], searches=False)


def observation(dialect, call_id, screen):
    """Chat has a screenshot in a message of its own, and Anthropic has it in the tool's result."""
    if dialect == "chat":
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{screen}"}}
        return [{"role": "tool", "tool_call_id": call_id, "content": "ok"}, user([image if screen else GONE])]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": screen}}
    return [user([{"type": "tool_result", "tool_use_id": call_id, "content": [image if screen else GONE]}])]


def requests_of(dialect, era, screens):
    """The requests of an agent that keeps its last two screenshots."""
    requests = []
    for length in range(STEPS):
        history = [user("Go")]
        for step in range(length):
            history += FORMATS[dialect].reply(looks(era, step))
            history += observation(dialect, f"call_{era}{step}", screens[step] if step >= length - 2 else None)
        requests.append({"model": era, "max_tokens": 9, "messages": history})
    return requests


def responses_of(dialect, era):
    return [FORMATS[dialect].response(looks(era, step)) for step in range(STEPS)]


@pytest.mark.parametrize("screens", ["ABCDE", "AAAAA"])
@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_a_replay_keeps_as_few_screenshots_as_the_client(box, project, upstream, dialect, screens):
    path = record_path(box, dialect, requests_of(dialect, "old", screens), responses_of(dialect, "old"))
    answer_with(upstream, responses_of(dialect, "new"))
    project.replay(path[0], Edit(model="new"), to=path[-1])
    assert [seen.json for seen in upstream.seen] == requests_of(dialect, "new", screens)
