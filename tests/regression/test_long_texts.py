"""A test's long texts stay on disk, and are whole wherever they are needed."""

import json
import tempfile

import pytest

from forkmind import ForkMindError, RouteAssertions, RunOptions
from forkmind.regression.case_files import CaseFolder
from forkmind.regression.credentials import hide_credentials
from forkmind.regression.long_texts import LONG_CHARACTERS, LongText, TextFile, dumps_whole, with_texts
from forkmind.regression.recorded_results import RecordedResults
from forkmind.regression.request_pool import RequestPool
from forkmind.regression.skimming import skim
from forkmind.settings import load_settings
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import ToolCall, text_of
from tests.regression.test_fileformat import steps_of
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.upstream import says

LONG = 'é "\\\n' * LONG_CHARACTERS


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 0, "separators": (",", "\n:")}])
def test_a_file_says_the_same_in_any_layout(tmp_path, layout):
    document = {"a": LONG + "\ud83d", LONG: [LONG, 1.5, LONG], "b": {LONG: LONG, "c": None}}
    path = tmp_path / "t.json"
    path.write_text(json.dumps(document, **layout), encoding="utf-16")
    value = skim(path, json.loads)
    assert with_texts(value) == document
    assert json.loads(dumps_whole(value)) == document


def test_a_temporary_folder_that_takes_nothing_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(ForkMindError, match="TMPDIR"):
        TextFile().add("a" * 5_000_000)


def test_a_long_credential_is_hidden(box):
    item = {"type": "tool_search_output", "tools": [{"type": "mcp", "authorization": "t0k" * LONG_CHARACTERS}]}
    request = RequestPool().share(dialect_named("responses"), {"input": [item]})
    [step], _ = hide_credentials(load_settings(box.dir, box.env), steps_of([request], "responses"))
    assert step.request["input"][0]["tools"][0]["authorization"].startswith("{{env:")


def test_a_long_result_is_given_whole_to_a_call_off_the_route():
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": LONG}]
    steps = steps_of([RequestPool().share(CHAT, {"messages": messages})])
    found = RecordedResults(steps, ignore_args=False).use_result(ToolCall(id="d", name="look", args={}), 0)
    assert text_of(found.result.result.parts) == LONG
    assert found.result.piece == messages[1]


def test_a_pin_sends_its_long_texts_also_after_an_edit_and_an_update(box, project, upstream):
    first = [user(LONG + "first")]
    with Recorder(box) as recorder:
        root = recorder.chat(*first).node_id
        leaf = recorder.chat(*first, assistant("OK"), user(LONG + "second"), parent=root).node_id
    path = box.store / project.trajectories.pin(leaf, "long", RouteAssertions()).file
    [test], _ = CaseFolder(box.store, "trajectory").read()
    assert isinstance(test.steps[1].request["messages"][2]["content"], LongText)

    path.write_text(path.read_text().replace("second", "edited"))
    upstream.script = says("OK")
    assert project.trajectories.run(RunOptions(update=True)).ok
    assert project.trajectories.run().ok
    expected = [first, [*first, assistant("OK"), user(LONG + "edited")]]
    assert [seen.json["messages"] for seen in upstream.seen] == expected * 2
