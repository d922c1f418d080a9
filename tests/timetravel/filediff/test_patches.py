"""Unified diffs of two texts."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkmind.timetravel.filediff.patches import unified_patch

LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "+c\n", "@@ d\r\n", "e\x0cf\n"]), max_size=30)


def numbered(*replaced):
    return "".join(f"{'new' if number in replaced else 'line'} {number}\n" for number in range(1, 21))


@pytest.mark.parametrize(
    ("old", "new", "patch"),
    [
        ("a\n", "a\n", ""),
        ("", "a\n", "@@ -0,0 +1,1 @@\n+a\n"),
        ("a\n", "", "@@ -1,1 +0,0 @@\n-a\n"),
        ("a\n", "a", "@@ -1,1 +1,1 @@\n-a\n+a\n\\ No newline at end of file\n"),
    ],
)
def test_the_ends_of_a_file(old, new, patch):
    assert unified_patch(old, new) == patch


@pytest.mark.parametrize(
    ("replaced", "headers"),
    [((5, 12), ["@@ -2,14 +2,14 @@"]), ((5, 13), ["@@ -2,7 +2,7 @@", "@@ -10,7 +10,7 @@"])],
)
def test_changes_share_a_hunk_while_their_context_touches(replaced, headers):
    assert re.findall("@@.*", unified_patch(numbered(), numbered(*replaced))) == headers


@given(LINES, LINES)
def test_the_hunks_turn_the_old_text_into_the_new(old, new):
    patch = unified_patch("".join(old), "".join(new))
    result = list(old)
    for start, count, body in reversed(re.findall(r"^@@ -(\d+),(\d+) .*\n((?:[ +-].*\n)*)", patch, re.M)):
        lines = re.findall(".*\n", body)
        first = max(int(start) - 1, 0)
        place = slice(first, first + int(count))
        assert result[place] == [line[1:] for line in lines if line[0] != "+"]
        result[place] = [line[1:] for line in lines if line[0] != "-"]
    assert result == new
