"""A run's files, input and other calls in the browser, and the marks of a rerun's steps."""

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support.received import node, receive, run
from tests.support.whole_runs import MARKUP, add_other_calls, record_agent, reset_files


def test_a_whole_run_is_shown_and_compared_with_its_rerun(page, box):
    record_agent(box, "plus", b"+ is right")
    add_other_calls(box, "plus")
    reset_files(box)
    box.env["OBSERVATION"] = "It took 2 s."
    box.cli("rerun", "plus", "--name", "times", "--allow-drift", "--reply", "3=Done.", stdin=b"*")
    page.goto(f"{box.start().url}/runs/plus")

    rows = page.locator("tbody tr")
    in_order = [
        "notes/old.txt",
        "/v1/embeddings",
        "calc.py",
        "logo.png",
        "error 404",
        "notes save",
        "Sum up",
    ]
    expect(rows).to_contain_text(in_order)
    page.get_by_role("button", name="docs.example").click()
    expect(page.locator(".bodies pre")).to_have_text(MARKUP)

    button(page, "Input").click()
    expect(page.get_by_role("region", name="Input")).to_contain_text("+ is right")

    button(page, "Files").click()
    files = page.get_by_role("region", name="Files")
    expect(files.locator("summary")).to_contain_text([MARKUP, "calc.py changed", "logo.png added", "old.txt removed"])
    expect(files).to_contain_text("It is binary.")
    expect(files.locator("ins").first).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    button(page, "Steps").click()
    page.get_by_role("link", name="calc.py").click()
    expect(page.get_by_label("Inspector", exact=True).locator("ins")).to_have_text("+    return a + b")
    # The conversation's served steps were free, and the others have no price.
    expect(page.locator("header.bar")).to_contain_text("tokens")
    expect(page.locator("header.bar")).not_to_contain_text("$")

    page.goto(f"{box.url}/runs/times")
    expect(rows.locator(".status")).to_have_text(["served", "served with drift", "dictated"])
    page.get_by_role("link", name="Compare with the original").click()
    expect(files.locator("del")).to_have_text("-    return a + b")
    expect(files.locator("ins")).to_have_text("+    return a * b")


def test_someone_elses_run_is_marked(page, box):
    receive(box, run(), node())
    page.goto(f"{box.start().url}/runs")
    expect(page.locator("tbody tr")).to_contain_text("someone else's")
    page.get_by_role("link", name="bug").click()
    expect(page.locator(".run-bar")).to_contain_text("someone else's")
