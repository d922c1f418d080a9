"""Which bookmarks are kept. That they never change a result is tested in `test_requests.py`."""

import pytest

from forkmind.history.bookmarks import Bookmarks
from forkmind.history.lineage_keys import PrefixKeys
from forkmind.history.pieces import Splitter
from forkmind.wire.chat import CHAT
from tests.support import encode, user

HISTORY = [user(f"message {number}") for number in range(30)]


@pytest.mark.parametrize(
    ("later_history", "is_kept"),
    [
        ([*HISTORY[:22], user("An older screenshot."), *HISTORY[23:], user("More.")], False),
        ([*HISTORY[:2], *(user(f"other {number}") for number in range(28))], True),
        ([user("Other."), *HISTORY[1:14]], True),
    ],
    ids=["rewritten", "another conversation", "a shorter one"],
)
def test_a_bookmark_goes_when_its_client_has_rewritten_the_history(later_history, is_kept):
    splitter = Splitter()
    bookmarks = Bookmarks(splitter)
    for history in (HISTORY, later_history):
        split = splitter.split(CHAT, encode({"messages": history}))
        prefix_keys = PrefixKeys().extended([piece.keys for piece in split.messages["messages"][:-4]])
        bookmarks.add(CHAT, split, prefix_keys, replaces=None)
    assert (bookmarks.find(CHAT, encode({"messages": HISTORY})) is not None) == is_kept
