"""A regex that cannot be compiled is bad input, whatever the library raises for it."""

import pytest

from tests.support import user
from tests.support.recording import Recorder


@pytest.mark.parametrize(
    "pattern",
    ["a{99999999999}", "a{2000000}", "(?au)a", "(" * 2000 + ")" * 2000],
    ids=["overflow", "unrolled", "flags", "nested"],
)
def test_a_redaction_pattern_is_refused_clearly(box, pattern):
    with Recorder(box) as recorder:
        recorder.chat(user("hello"))
    assert pattern[:10] in box.cli("export", "out.jsonl", "--redact", "--redact-pattern", pattern, code=2).err


def test_a_pattern_of_what_may_differ_is_refused_clearly(box):
    box.python("", "--name", "empty")
    assert "not a regular expression" in box.cli("rerun", "empty", "--ignore", "a{99999999999}", code=2).err
