"""Blame in the browser, and a run's page as the way to it."""

import threading

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import user
from tests.support.misled import CAUSE, NOTE, held_after, record_misled_run
from tests.support.recording import Recorder
from tests.support.upstream import completion


def test_why_leads_from_a_call_to_the_marked_sentence_and_a_test(page, box, upstream):
    record_misled_run(box)
    release = threading.Event()
    upstream.script = held_after(2, release)
    page.goto(f"{box.start().url}/runs/misled")
    panel = page.get_by_role("region", name="Why?")
    inspector = page.get_by_label("Inspector", exact=True)

    page.get_by_role("link", name="Why did step 4 call refund?").click()
    panel.get_by_label("Call instead").fill("apologise")
    expect(panel.get_by_label("Estimate")).to_contain_text("It stops at 400 calls")
    assert upstream.seen == []
    own_totals = page.locator("header.bar .muted").inner_text()

    # It outlasts a reload, and a cancelled one blames nothing.
    button(panel, "Find the cause").click()
    expect(button(panel, "Cancel")).to_be_visible()
    page.reload()
    button(panel, "Cancel").click()
    expect(panel.get_by_role("heading", name="Cancelled")).to_be_visible()
    expect(page.locator("mark")).to_have_count(0)

    release.set()
    panel.get_by_role("link", name="Go on").click()
    expect(panel.get_by_label("Call instead")).to_have_value("apologise")
    button(panel, "Find the cause").click()
    expect(panel.locator("mark")).to_have_text([CAUSE, NOTE])
    expect(inspector.locator("mark")).to_have_text(CAUSE)
    expect(inspector.locator("mark")).to_be_in_viewport()
    expect(page.locator(".card .stop")).to_have_text(["cause", "effect"])
    expect(page.locator(".card")).to_have_count(3)  # The first two steps are folded, and no probe is drawn.
    expect(page.locator("header.bar .muted")).to_have_text(own_totals)
    expect(page.locator("header.bar")).to_contain_text(" probes · ")

    panel.get_by_label("Name of the test").fill("no-refund")
    button(panel, "Pin as a test").click()
    expect(panel).to_contain_text("regressions/no-refund.json")

    # Selected words are asked about as the model wrote them, and both reports can be opened again.
    panel.get_by_role("link", name="Step 4").click()
    expect(inspector.locator("mark")).to_have_text([CAUSE, NOTE])
    inspector.get_by_text("I will pay it back.").select_text()
    page.keyboard.press("w")
    expect(panel.get_by_label("Said")).to_have_value("I will **pay it** back")
    earlier = panel.get_by_label("Blames of this node").get_by_role("link")
    expect(earlier).to_contain_text(["Found the cause", "Cancelled"])
    earlier.first.click()
    expect(inspector.locator("mark")).to_have_text(CAUSE)


def test_a_subagents_steps_hang_under_the_call_that_started_it(page, box):
    task = "Find out which warehouse holds the blue teapots, and how many."
    report = "The northern warehouse holds forty-two of the blue teapots."
    call = ("call_task", "delegate", {"task": task})
    with Recorder(box, "nested") as record:
        record.chat(user("Restock."), reply="", calls=[call])
        record.chat(user("Name this chat."), reply="Restocking")
        record.chat(user(task), reply=report)
        result = {"role": "tool", "tool_call_id": "call_task", "content": report}
        record.chat(user("Restock."), completion("", [call])["choices"][0]["message"], result, reply="Ordered.")
    page.goto(f"{box.start().url}/runs/nested")

    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["Restock.", "Subagent, 1 step", report, "Restocking", "Ordered."])
    expect(rows.first.locator(".step-call")).to_contain_text("which warehouse")
    expect(rows.first.locator(".step-result")).to_contain_text("The northern warehouse")
    page.get_by_role("button", name="Subagent").click()
    expect(rows).to_have_count(4)
