"""Pinning a run, and running its suite on variants, in the dashboard and over HTTP."""

import re

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import user
from tests.support.orders import clerk, order_of, pin_order
from tests.support.recording import Recorder


def test_a_suite_is_run_on_variants_and_a_failure_is_asked_about(page, box, upstream):
    upstream.script = clerk
    for name, order in [("orders/<b>0</b>", 0), ("orders/1", 1), ("other/2", 2)]:
        pin_order(box, order, name)
    page.goto(f"{box.start().url}/tests")
    page.get_by_role("region", name="Suite orders").get_by_role("link", name="Run on variants").click()

    # A replacement that matches nothing is refused before any call.
    button(page, "Add a replacement").click()
    page.keyboard.type("Be slow.")
    page.get_by_label("New text 1").fill("Be bold.")
    button(page, "Run 2 variants").click()
    expect(page.get_by_role("alert")).to_contain_text("Be slow.")
    page.get_by_label("Text 1 to replace").fill("Be careful.")
    button(page, "Run 2 variants").click()
    expect(page.get_by_role("dialog")).to_contain_text("About 8 calls, at an unknown cost")
    assert upstream.seen == []
    button(page, "Start").click()

    table = page.get_by_role("table", name="Scenarios by variant")
    expect(table.get_by_role("columnheader", name="replaced text")).to_contain_text("1 passed, 1 failed")
    expect(table.get_by_role("rowheader")).to_have_text(["1", "<b>0</b>"])
    charts = page.get_by_role("region", name="Past runs").get_by_role("link")
    expect(charts.first).to_have_accessible_name(re.compile("pinned 100%; replaced text 50%"))
    expect(charts.last).to_have_accessible_name(re.compile("pinned unknown"))

    # The table outlasts the server, and the keyboard reaches its cells.
    box.stop()
    page.goto(f"{box.start().url}/tests?suite=orders")
    table.get_by_role("button").first.focus()
    for key in ["ArrowDown", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("region", name="Baseline")).to_contain_text("verify_identity")
    expect(page.get_by_role("region", name="Now")).to_contain_text("issue_refund")
    page.get_by_role("link", name="Why?").click()
    expect(page.get_by_label("Called the tool")).to_have_value("issue_refund")
    expect(page.get_by_label("Call instead")).to_have_value("verify_identity")
    page.go_back()
    expect(page.get_by_role("dialog")).to_contain_text("issue_refund in place of verify_identity")

    # Another client's run appears by itself.
    page.goto(f"{box.url}/tests?suite=orders")
    report = box.http("POST", "/api/tests/run", {"variants": [{"model": "bold"}]}).json
    expect(table.get_by_role("columnheader", name="bold")).to_contain_text("1 passed, 1 failed")
    assert report["variants"][0]["failed"] == 2
    assert box.get("/api/tests/results?suite=other")[0]["run"] == report["run"]
    assert box.get(f"/api/tests/results/{report['run']}")["variants"] == report["variants"]
    assert box.http("POST", "/api/tests/estimate", {"only": ["other"]}).json["calls"] == 2


def test_a_run_is_pinned_and_a_cancelled_suite_keeps_its_verdicts(page, box, upstream):
    with Recorder(box, "base", name="base", count_steps=True) as recorder:
        opening = {"role": "system", "content": "Be careful."}
        recorder.chat(opening, user("Settle order 0"), reply=None, calls=[("call_1", "verify_identity", {"order": 0})])
        recorder.chat(opening, user("Settle order 1"), reply="Settled.")

    def hang_on_one(seen):
        if order_of(seen) == 1:
            seen.wait_for_hang_up()
        return clerk(seen)

    upstream.script = hang_on_one
    page.goto(f"{box.start().url}/runs/base")
    button(page, "Pin").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Suite").fill("orders")
    button(dialog, "Pin").click()
    expect(dialog).to_contain_text("Pinned 2 tests")
    expect(dialog).to_contain_text(re.compile("orders/settle-order-0: .*cut short"))
    dialog.get_by_role("link", name="Open the suite").click()

    button(page, "Run 1 variant").click()
    button(page, "Start").click()
    progress = page.get_by_role("region", name="Progress")
    expect(progress).to_contain_text("1 of 2 trials")
    page.reload()
    assert box.http("POST", "/api/ui/suite/job?suite=orders").status == 400
    button(progress, "Cancel").click()
    expect(page.get_by_role("columnheader", name="pinned")).to_contain_text("1 passed, 1 not run")
    expect(page.get_by_text("The run stopped early")).to_be_visible()
