"""From a blame to a regression case, and measuring a fix."""

import itertools

import pytest

from forkmind import Edit, RunOptions
from tests.support.blamed import CAUSE, NAMED, calls, record_refund, refunds_with


def test_the_case_fails_on_most_of_the_time_and_passes_once_fixed(box, upstream):
    leaf = record_refund(box)
    numbers = itertools.count()
    upstream.script = lambda seen: calls("charge") if next(numbers) % 4 == 0 else refunds_with(CAUSE)(seen)
    box.cli("blame", leaf, "--yes", "--jobs", 1, "--max-calls", 12, "--pin", "no-refund", code=1)
    project = box.open()

    numbers = itertools.count()  # The first answer is a good one.

    assert not project.regressions.run().ok
    assert project.regressions.run(RunOptions(edit=Edit(system="Never refund."))).ok


@pytest.mark.parametrize("behaviour", [{"tool": 'refund:{"cents": 500}'}, {"regex": "cents.:5"}, {"contains": "500"}])
def test_the_case_forbids_just_the_behaviour(box, upstream, behaviour):
    leaf = record_refund(box, cents=500)
    upstream.always(calls("refund", cents=500))
    project = box.open()

    pin = project.pin_blame(project.blame(leaf, **behaviour, max_calls=8), "large")

    assert not any("baseline" in note for note in pin.notes)
    assert not project.regressions.run().ok
    upstream.always(calls("refund", cents=1))
    assert project.regressions.run().ok


def test_a_replacement_and_new_tools_are_fixes_too(box, upstream):
    leaf = record_refund(box)
    upstream.script = refunds_with(CAUSE)
    report = box.open().blame(leaf, **NAMED, try_tools=[{"name": "peek"}], try_system="Go.", try_replace={"Go": "Stop"})
    assert [fix.kind for fix in report.fixes] == ["system", "tools"]
    assert sum(b'"Stop."' in seen.body for seen in upstream.seen) == 20
    assert sum(b'"peek"' in seen.body for seen in upstream.seen) == 20
    upstream.reset()
    assert "matches nothing" in box.cli("blame", leaf, "--yes", "--try-replace", "absent", "x", code=2).err
    assert upstream.seen == []


def test_each_fix_is_measured_with_the_cause_still_there(box, upstream):
    leaf = record_refund(box)
    upstream.script = refunds_with(CAUSE)

    report = box.open().blame(leaf, **NAMED, try_hint="Never refund.", try_system="Think twice.")

    assert [(fix.kind, fix.verdict) for fix in report.fixes] == [("hint", "works"), ("system", "fails")]
    assert all(CAUSE.encode() in seen.body for seen in upstream.seen if b"Never refund." in seen.body)
