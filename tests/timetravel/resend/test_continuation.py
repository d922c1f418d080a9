"""Only the end of a long history is read to find how a request goes on."""

import pytest

from forkmind.timetravel.resend.continuation import added_after, with_clients_changes
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Text
from tests.support import assistant, user

CHAT = dialect_named("chat")


def history(era, parts_of_reply=1):
    items = []
    for turn in range(60):
        items.append(user(f"Question {turn}"))
        items += [assistant(f"{era} {turn}.{part}") for part in range(parts_of_reply)]
    return items


def test_repeated_messages_are_not_read(monkeypatch):
    read = []
    read_message = CHAT.reader.message
    monkeypatch.setattr(CHAT.reader, "message", lambda item: read.append(item) or read_message(item))
    added = [assistant("Yes"), user("And?")]
    assert added_after(CHAT, history("old"), [Text("Yes")], history("old") + added).added == added
    assert read == added


@pytest.mark.parametrize(("old_parts", "new_parts"), [(1, 1), (1, 3), (3, 1)])
@pytest.mark.parametrize("turn", [0, 30, 59])
def test_a_clients_change_reaches_its_item_anywhere_in_a_long_history(turn, old_parts, new_parts):
    def changed(items):
        return [{**item, "name": "x"} if item == user(f"Question {turn}") else item for item in items]

    before = history("old", old_parts)
    own = history("new", new_parts)
    assert with_clients_changes(own, before, changed(before)) == changed(own)
