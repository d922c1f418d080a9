"""The pin form and the Tests page on a store that has been worked in."""

import json
import threading

from playwright.sync_api import expect

from forkmind import Assertions, RouteAssertions
from tests.dashboard.support import button
from tests.support import encode
from tests.support.lived_in import live_in
from tests.support.upstream import Answer, completion, says


def read(box, file):
    return json.loads((box.store / file).read_text())


def test_the_form_pins_what_it_shows_and_a_failure_is_accepted(page, box, upstream):
    store = live_in(box, upstream)
    project = box.open()
    project.regressions.pin("answer", "capital", Assertions(not_contains=["Lyon", "no\nidea "], min_similarity=0.9))
    project.trajectories.pin("answer", "route", RouteAssertions(not_called=["refund"]))
    upstream.always(completion("", [("call_globe", "globe", {})]))
    project.trajectories.run()

    # The form keeps what was typed, starts from a name's checks, and previews the attempt that is shown.
    page.goto(f"{box.start().url}/node/{store.closing}@1?action=pin")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("capital")
    dialog.get_by_label("Contains").fill("capital")
    button(dialog, "Close").click()
    button(page, "Pin").click()
    expect(dialog.get_by_label("Contains")).to_have_value("capital")
    expect(dialog.get_by_label("Similarity")).to_have_value("0.9")
    button(dialog, "Replace").click()
    button(dialog, "Change and pin again").click()
    checks = read(box, "regressions/capital.json")["assertions"]
    assert checks["notContains"] == ["Lyon", "no\nidea "]
    button(dialog, "As a trajectory").click()
    dialog.get_by_label("Name").fill("route")
    expect(dialog.get_by_role("region", name="What is pinned")).to_have_text("atlas→answerThe capital is Paris.")
    button(dialog, "Replace").click()
    dialog.get_by_role("link", name="Open the tests").click()
    texts = [step["text"] for step in read(box, "trajectories/route.json")["steps"]]
    assert texts == ["Looking it up for the first time.", "The capital is Paris."]

    def detour(seen):
        if seen.json["messages"][-1]["role"] == "tool":
            return says("Its capital has moved.")(seen)
        return Answer([encode(completion("", [("call_globe", "globe", {})]))])

    # Accept sends nothing, and the header follows the rows.
    upstream.script = detour
    header = page.locator("header").get_by_role("status")
    case = page.get_by_role("article", name="case capital")
    route = page.get_by_role("article", name="trajectory route")
    button(page, "Run all").click()
    expect(header).to_contain_text("0 passed, 2 failed")
    link = case.get_by_role("link", name="Open in the graph").get_attribute("href")
    assert "%40" in link
    upstream.seen.clear()
    button(case, "Accept").click()
    expect(header).to_contain_text("0 passed, 1 failed, 1 to run")
    assert upstream.seen == []
    assert read(box, "regressions/capital.json")["baseline"]["text"] == "Its capital has moved."
    assert read(box, "regressions/capital.json")["assertions"] == checks

    # A changed route is followed to its end, and accepted whole.
    button(route, "Follow the new route").click()
    expect(route.get_by_role("region", name="Accepting").locator(".route")).to_have_text("globe→answer")
    button(route, "Accept").click()
    expect(route).to_contain_text("The baseline answers [globe] with a tool error")
    button(route, "Run").click()
    button(case, "Run").click()
    expect(header).to_contain_text("2 passed, 0 failed")

    # An edit on disk takes the verdict away.
    file = box.store / "regressions/capital.json"
    file.write_text(file.read_text().replace('"Lyon"', '"moved"'))
    page.reload()
    expect(header).to_contain_text("1 passed, 0 failed, 1 to run")
    expect(case).to_contain_text("not run")


def test_a_run_shows_verdicts_as_they_come_survives_a_reload_and_is_cancelled(page, box, upstream):
    store = live_in(box, upstream)
    box.open().regressions.pin(store.opening, "hangs")
    hung_up = threading.Event()

    def hang_on_the_opening(seen):
        if len(seen.json["messages"]) == 1 and seen.wait_for_hang_up():
            hung_up.set()
        return says("Paris is the capital.")(seen)

    upstream.script = hang_on_the_opening
    page.goto(f"{box.start().url}/tests")
    header = page.locator("header").get_by_role("status")
    page.get_by_label("Model").fill("newer")
    button(page, "Run all").click()
    expect(header).to_contain_text("1 passed, 0 failed, 1 running")
    page.reload()
    expect(header).to_contain_text("1 passed, 0 failed, 1 running")
    expect(page.get_by_label("Model")).to_have_value("newer")
    assert not hung_up.is_set()
    button(page, "Cancel").click()
    expect(header).to_contain_text("1 passed, 0 failed, 1 to run")
    expect(page.get_by_role("article", name="hangs")).to_contain_text("cancelled")
    assert hung_up.wait(20)
