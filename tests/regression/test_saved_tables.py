"""The tables that are kept of recent runs, and what their cells point to later."""

from contextlib import closing

import pytest

from forkmind import Edit, NotFoundError
from forkmind.history.files.opening import open_database
from forkmind.regression.suites import saved_tables
from forkmind.regression.suites.opened_cell import open_cell
from forkmind.regression.suites.saved_tables import saved_table
from tests.support.orders import clerk, pin_order, run

BOLD = Edit(model="bold")


@pytest.fixture
def file(box, upstream):
    upstream.script = clerk
    return pin_order(box, 0)


def opened(box, report):
    with closing(open_database(box.settings())) as database:
        return open_cell(box.store, database, report.run, kind="trajectory", name="orders/0", variant="bold")


def test_a_saved_table_has_the_figures_and_no_text(box, file):
    pin_order(box, 1, kind="case", not_contains=["Settled"], min_similarity=0)
    report = run(box, variants=[Edit(model="bold", system="Serve {canary}.")])
    saved = saved_table(box.store, report.run).report

    assert saved.variants == report.variants
    assert {group.divergence.summary for group in saved.failures} == {
        "step 1: issue_refund in place of verify_identity",
        "check: does not contain …",
    }
    assert saved.notes[0].startswith(f"Warnings: {len(report.notes)}.")
    kept = "".join(path.read_text() for path in (box.store / "test-results").iterdir())
    for text in ["Settled", "canary", "customer", 'order\\"']:
        assert text not in kept


@pytest.mark.both_engines
def test_a_cell_follows_its_attempt_when_an_earlier_one_is_removed(box, project, file):
    first = run(box, variants=[BOLD])
    second = run(box, variants=[BOLD])
    first_ref = opened(box, first).candidate
    assert opened(box, second).candidate != first_ref

    project.remove(first_ref)
    file.unlink()

    assert opened(box, first).candidate is None
    assert opened(box, second).candidate == first_ref
    assert opened(box, second).pin is None


def test_each_suite_keeps_its_own_latest_tables(box, file, monkeypatch):
    monkeypatch.setattr(saved_tables, "KEPT_TABLES", 1)
    pin_order(box, 1, "rare/1")
    rare = run(box, only=["rare"])
    older = run(box, only=["orders"])
    newer = run(box, only=["orders"])

    assert saved_table(box.store, rare.run).report.ok
    assert saved_table(box.store, newer.run).report.ok
    with pytest.raises(NotFoundError, match="No table is kept"):
        saved_table(box.store, older.run)
