"""Every number in an edit counts in the request as it was recorded."""

import pytest

from forkmind import Edit, InputError
from forkmind.timetravel.edit.edits import edit_history, edit_settings
from forkmind.wire.dialects import DIALECTS
from tests.support import user


def edited(edit):
    request = {"messages": [user(text) for text in "ABCDE"], "stop": list("abc")}
    edit_history(DIALECTS["chat"], request, edit)
    edit_settings(DIALECTS["chat"], request, edit)
    return request


@pytest.mark.parametrize(
    ("edit", "texts"),
    [
        (Edit(unset=["messages.0", "messages.1"]), "CDE"),
        (Edit(unset=["messages.-1", "messages.-2"]), "ABC"),
        (Edit(unset=["messages.4", "messages[4]", "messages.-1"]), "ABCD"),
        (Edit(unset=["messages.0", "messages.0.content"]), "BCDE"),
        (Edit(unset=["messages.0"], set={"messages.2.content": "x"}), "BxDE"),
        (Edit(unset=["messages.0"], messages={3: "x"}), "BxDE"),
        (Edit(unset=["messages.-1"], message="x"), "ABCx"),
    ],
)
def test_removing_a_message_shifts_no_other_number(edit, texts):
    assert "".join(message["content"] for message in edited(edit)["messages"]) == texts


def test_removing_from_another_list_shifts_no_other_index():
    assert edited(Edit(unset=["stop.0", "stop.1"], set={"stop.2": "x"}))["stop"] == ["x"]


@pytest.mark.parametrize("change", [{"messages": {1: "x"}}, {"set": {"messages.0.content": "x"}}])
def test_changing_a_message_that_is_removed_is_refused(change):
    with pytest.raises(InputError, match=r"both changes and removes messages\.0"):
        edited(Edit(unset=["messages.0"], **change))
