"""An edit leaves alone what a request shares with others."""

import copy

import pytest

from forkmind import Edit
from forkmind.timetravel.edit.edits import edit_settings
from forkmind.timetravel.histories import editable, same_request
from forkmind.wire.dialects import dialect_named
from tests.support import user

REPLIES = {
    "chat": [
        {"role": "assistant", "reasoning": "Hm", "reasoning_details": [{}], "tool_calls": [{"id": "x" * 99}]},
        {"role": "tool", "tool_call_id": "x" * 99},
    ],
    "messages": [{"role": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": "Hi"}]}],
    "responses": [{"type": "reasoning", "id": "rs"}, {"type": "message", "id": "msg", "role": "assistant"}],
}


@pytest.mark.parametrize("name", REPLIES)
@pytest.mark.parametrize("removed_path", ["tools.0", "*.0.role"])
def test_editing_a_copy_leaves_the_original(name, removed_path):
    dialect = dialect_named(name)
    original = {"tools": [{}], "text": {"a": 1}, dialect.history_field: [user("Go"), *REPLIES[name], user("On")]}
    expected = copy.deepcopy(original)
    request = editable(dialect, original)
    edit_settings(dialect, request, Edit(set={"text.a": 2}, unset=[removed_path]))
    dialect.editor.set_system(request, "Be brief.")
    dialect.editor.drop_signed_reasoning(request[dialect.history_field])
    dialect.editor.fit(request, foreign=True)
    dialect.editor.add_hint(request, "A hint", "user")
    assert original == expected


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ({"n": 1, "input": [{"a": 1}]}, True),
        ({"n": 1.0, "input": [{"a": 1}]}, False),
        ({"n": 1, "input": [{"a": True}]}, False),
        ({"n": 1, "input": [{"a": 1}, {}]}, False),
        ({"input": [{"a": 1}], "n": 1}, False),
    ],
)
def test_requests_are_the_same_only_if_written_alike(other, is_same):
    assert same_request({"n": 1, "input": [{"a": 1}]}, other) is is_same
