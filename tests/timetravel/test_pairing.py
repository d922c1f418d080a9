"""Which recorded tool call a new one is paired with."""

import pytest

from forkmind import ToolCall
from forkmind.timetravel.pairing import pair_calls


@pytest.mark.parametrize(
    ("recorded", "new", "loose", "twins"),
    [
        ([{"n": 1}, {"n": 2}], [{"n": 2}, {"n": 1.0}], False, [1, 0]),
        ([{"n": 1}], [{"n": True}], False, None),
        ([{"n": 1}], [{"n": 1}, {"n": 1}], True, None),
        ([{"n": 1}, {"n": 2}], [{"n": 1}], True, None),
        ([{"n": 1, "why": "a"}, {"n": 2, "why": "b"}], [{"n": 2, "why": "c"}, {"n": 1, "why": "d"}], True, [1, 0]),
    ],
)
def test_pairing(recorded, new, loose, twins):
    recorded_calls = [ToolCall("", "t", args) for args in recorded]
    new_calls = [ToolCall("", "t", args) for args in new]
    assert pair_calls(recorded_calls, new_calls, ignore_args=loose) == twins
