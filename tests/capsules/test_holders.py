"""What else holds a capsule's text, and what a read says of healing."""

import pytest

from forkmind.capsules.content import checked_content
from forkmind.capsules.quotes import Quotes
from tests.capsules.support import rot
from tests.support import assistant, user
from tests.support.lived_in import live_in

SECRET = 'The door code is "4821" ☕.'
SYSTEM = {"role": "system", "content": "You are a careful assistant."}


def places(report):
    return {(holder.kind, holder.name) for holder in report.holders}


def test_forks_pins_and_capsules_are_named_before_and_after(box, upstream, capsules):
    store = live_in(box, upstream)
    saved = capsules.save_node(f"{store.closing}@1").id
    other = capsules.save([user("It said: The capital is Paris.")]).id
    capsules.save([user("Nothing of the kind.")])

    before = capsules.holders(saved)
    assert places(before) >= {("node", node) for node in (store.opening, store.closing, store.fork)}
    assert ("file", ".forkmind/regressions/capital.json") in places(before)
    assert [name for kind, name in places(before) if kind == "capsule"] == [other]
    assert "The capital?" in box.open().node(store.refused).turn.error  # The refusal quotes the recorded request.
    assert ("node", store.refused) in places(before)
    assert before.unchecked == []
    assert store.fork in box.cli("context", "forget", saved, "--dry-run").out
    assert capsules.forget(saved, confirm=saved).holders == before.holders


def test_later_turns_are_named_and_a_shared_system_prompt_is_only_counted(box, capsules):
    box.start()
    history = [SYSTEM, user(SECRET)]
    holding = [box.chat(*history).id]
    for length in (1, 40):  # A long history is stored in groups.
        later = [message for turn in range(length) for message in (assistant(f"A{turn}"), user(f"Q{turn}"))]
        holding.append(box.chat(*history, *later).id)
    box.chat(SYSTEM, user("Something else."))

    report = capsules.holders(capsules.save(history).id)
    assert [holder.name for holder in report.holders] == holding
    assert report.notes[-1].endswith(": 1.")


@pytest.mark.parametrize(
    ("data", "found"),
    [
        (b'{"a": "He said: the DOOR code\\nis \\"4821\\" \\u2615. Yes."}', True),
        (b'{"a": 1}\n{"b": "The door code is \\"4821\\" \\u2615."}\n', True),
        (SECRET.encode(), True),
        (b'{"a": "The door code is unknown."}', False),
    ],
)
def test_a_sentence_is_found_however_it_is_written(data, found):
    quotes = Quotes(checked_content([user(f"Listen to this. {SECRET} Tell nobody.")]))
    assert bool(quotes.marks_in_bytes(data)) == found


@pytest.mark.parametrize("fault", ["damaged", "locked"])
def test_of_an_unreadable_capsule_it_cannot_tell(box, capsules, fault):
    unreadable = capsules.save([user(SECRET)], "one").id
    sound = capsules.save([user(SECRET)], "two").id
    if fault == "damaged":
        rot(box.store / "contexts" / unreadable)
    else:
        next((box.home / "keys").rglob(f"{unreadable}.key")).unlink()

    assert f"cannot tell whether capsule {unreadable}" in capsules.holders(sound).unchecked[0]
    assert fault in capsules.holders(unreadable).unchecked[0]
    assert "cannot tell" in box.cli("context", "forget", unreadable, "--confirm", unreadable).err


def test_every_read_says_that_it_healed(box, capsules, replica):
    saved = capsules.save([user(SECRET)]).id
    segment = capsules.digest(saved).dag.segments[0].id
    reads = [
        lambda: capsules.digest(saved).notes,
        lambda: capsules.restore(saved).notes,
        lambda: capsules.messages(saved).notes,
        lambda: capsules.segment(saved, segment).get("segmentNotes"),
        lambda: box.cli("context", "show", saved).err.splitlines(),
    ]
    for notes_of_read in reads:
        rot(box.store)
        assert "healed" in notes_of_read()[0]
        assert not notes_of_read()
