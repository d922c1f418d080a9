"""What the file of a shared page holds, how it grows, and when it is refused."""

import pytest

from forkmind.sharing.page import contents, writing
from forkmind.sharing.page.value_table import ValueTable
from tests.support import assistant, user
from tests.support.recording import Recorder

KEY = "sk-proj-made0up1for2this3test4only"


@pytest.fixture
def recorded(box):
    """The run `bug`, whose first request another run made too."""
    # The key lies across the place where a preview is cut.
    question = user(f"{'x' * 102} {KEY} is the key")
    with Recorder(box, "other") as record:
        record.chat(question, reply="A private answer")
        record.chat(question, assistant("A private answer"), user("A private question"))
    with Recorder(box, "bug") as record:
        record.chat(question, reply="A public answer")
    return box


def page_of(box, *flags):
    box.cli("share", "bug", "--out", "bug.html", "--yes", *flags)
    return (box.dir / "bug.html").read_text()


def test_a_page_holds_nothing_of_other_runs_and_no_start_of_a_secret(recorded):
    page = page_of(recorded)
    assert "A public answer" in page
    assert "A private" not in page
    assert "named-other" not in page
    assert KEY[:12] not in page


def test_python_writes_a_masked_page_too(recorded):
    shared = recorded.open().share("bug", recorded.dir / "bug.html")
    assert shared.redacted
    assert "[redacted] is the key" in (recorded.dir / "bug.html").read_text()


def test_a_page_replaces_an_earlier_page_and_nothing_else(recorded):
    page_of(recorded)
    assert KEY in page_of(recorded, "--no-redact")

    (recorded.dir / "index.html").write_text("<p>Mine</p>")
    assert b"left alone" in recorded.cli("share", "bug", "--out", "index.html", "--yes", code=2).stderr
    assert (recorded.dir / "index.html").read_text() == "<p>Mine</p>"


def test_a_page_takes_no_passphrase(recorded):
    refused = recorded.cli("share", "bug", "--out", "bug.html", "--yes", "--passphrase", "long enough", code=2)
    assert b"cannot be encrypted" in refused.stderr
    assert not (recorded.dir / "bug.html").exists()


@pytest.mark.parametrize(("module", "limit"), [(writing, "MAX_CALLS"), (contents, "MAX_DATA_BYTES")])
def test_a_run_past_a_limit_is_refused(recorded, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 0)
    assert b"A page holds at most" in recorded.cli("share", "bug", "--out", "bug.html", "--yes", code=2).stderr
    assert not (recorded.dir / "bug.html").exists()


def as_messages(turns):
    return {"messages": [user(turn) for turn in turns]}


def as_one_prompt(turns):
    return {"messages": [user("".join(turns))]}


@pytest.mark.parametrize("request_of", [as_messages, as_one_prompt])
def test_the_table_grows_with_what_was_said(request_of):
    turns = [f"Step {step} saw this:\n{'data ' * 30}{step}\n" for step in range(300)]
    table = ValueTable()
    sizes = []
    for step in range(len(turns)):
        table.add(request_of(turns[: step + 1]))
        sizes.append(table.size_bytes)
    assert sizes[299] < 2.5 * sizes[149]  # Written out, twice the steps take four times the room.
