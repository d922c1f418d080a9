"""Differences between texts, word by word."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkmind.timetravel.textdiff import diff_text

TEXT = st.text("ab .\n東京é\0", max_size=40)


def changed(spans):
    return [(span.op, span.text) for span in spans if span.op != "same"]


@given(TEXT, TEXT)
def test_spans_join_back_to_both_texts(old, new):
    spans = diff_text(old, new)
    assert "".join(span.text for span in spans if span.op != "added") == old
    assert "".join(span.text for span in spans if span.op != "removed") == new


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("Charge the card now.", "Charge the cart now.", "card", "cart"),
        ("a red old car. Fine.", "a blue new car. Fine.", "red old", "blue new"),
        ("退款已经批准，三天内到账", "退款已经批准，五天内到账", "三", "五"),
        ("यह किताब है", "यह कुर्सी है", "किताब", "कुर्सी"),
        ("word " * 20_000 + "old" + " word" * 20_000, "word " * 20_000 + "new" + " word" * 20_000, "old", "new"),
    ],
    ids=["english", "neighbours", "chinese", "hindi", "200 KB"],
)
def test_changes_are_words(old, new, removed, added):
    assert changed(diff_text(old, new)) == [("removed", removed), ("added", added)]
