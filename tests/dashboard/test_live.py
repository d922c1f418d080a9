"""The Live page, against a real agent that is branched while it runs."""

import sys

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.livebranch import conftest as live

place = live.place


def test_an_agent_is_branched_steered_compared_and_kept(page, place):
    (place.home / ".config/forkmind").mkdir(parents=True)
    (place.home / ".config/forkmind/token").write_text("test-token")
    page.goto(f"{place.start().url}/live")
    expect(page.get_by_text("No agent is live")).to_be_visible()
    dialog = page.get_by_role("dialog")

    def card(name):
        return page.get_by_role("article", name=name, exact=True)

    def confirm(within, verb):
        button(within, verb).click()
        button(dialog, verb).click()

    place.cli("live", "run", "--name", "n", "--workspace", "work", "--detach", "--", sys.executable, "steps.py")
    try:
        place.said("started")
        source = page.get_by_role("list", name="Live agents")
        button(source, "Hint").click()
        dialog.get_by_role("textbox").fill("typed before")
        button(dialog, "Hint").click()
        with page.expect_popup() as opened:
            dialog.get_by_role("link", name="Sign in").click()
        opened.value.get_by_label("Token").fill("test-token")
        button(opened.value, "Sign in").click()
        expect(page.get_by_role("link", name="Sign in")).to_have_count(0)
        opened.value.close()
        expect(dialog.get_by_role("textbox")).to_have_value("typed before")
        button(dialog, "Cancel").click()
        button(source, "Hint").click()
        expect(dialog.get_by_role("textbox")).to_have_value("typed before")
        button(dialog, "Cancel").click()

        confirm(source, "Branch")
        fan_out = page.get_by_role("region", name="Fan-out")
        expect(fan_out).to_contain_text("paused")
        [shared] = place.get("/api/graph")["nodes"]
        expect(fan_out.get_by_role("link", name="Shared node")).to_have_attribute("href", f"/node/{shared['id']}%401")
        button(fan_out, "Spawn").click()
        dialog.get_by_label("Hints").fill("a=A\nnameless")
        button(dialog, "Spawn").click()
        expect(dialog.get_by_role("alert")).to_contain_text("Write it as NAME=HINT")
        page.reload()
        button(fan_out, "Spawn").click()
        expect(dialog.get_by_label("Hints")).to_have_value("a=A\nnameless")
        dialog.get_by_label("Hints").fill("a=A\nb=B\nc=C")
        button(dialog, "Spawn").click()
        button(card("b"), "Hint").click()
        dialog.get_by_role("textbox").fill("steered")
        button(dialog, "Hint").click()
        expect(card("b")).to_contain_text("steered")
        confirm(card("c"), "Kill")
        expect(card("c")).to_contain_text("killed")
        for name, answer in (("a", "A: second"), ("b", "steered: second")):
            (place.dir / f"out/go-{name}").touch()
            for text in ("finished", answer, "1 call · 10 → 3 tokens", f"new/{name}"):
                expect(card(name)).to_contain_text(text)

        button(card("b"), "Log").click()
        expect(dialog).to_contain_text("steered: second")
        button(dialog, "Close").click()
        button(card("b"), "Diff").click()
        expect(dialog.locator(".patch ins")).to_have_text(["+steered: second", "+b"])
        dialog.get_by_label("Compare with").select_option("a")
        expect(dialog.locator(".patch del")).to_have_text(["-A: second", "-a"])
        expect(dialog.get_by_role("table", name="Deltas")).to_be_visible()
        button(dialog, "Close").click()

        plan = place.dir / "work/plan.txt"
        plan.write_text("mine\n")
        confirm(card("b"), "Keep")
        expect(dialog.get_by_role("alert")).to_contain_text("plan.txt")
        assert plan.read_text() == "mine\n"
        dialog.get_by_label("Force").check()
        button(dialog, "Keep").click()
        expect(dialog).to_contain_text("Copied 2 changes")
        assert plan.read_text() == "shared\nb\n"
        button(dialog, "Close").click()

        confirm(card("c"), "Remove")
        expect(card("c")).to_have_count(0)
        card("a").get_by_role("link", name="a", exact=True).click()
        expect(page.get_by_text("Branched from")).to_have_text("Branched from n")
        page.go_back()
        page.goto(f"{place.url}/live?snapshot=0000")
        expect(page.get_by_text("There is no snapshot 0000")).to_be_visible()
        expect(fan_out).to_have_count(0)
        page.get_by_role("navigation", name="Fan-outs").get_by_role("button").click()
        confirm(source, "Remove")
        expect(fan_out).to_contain_text("Ended")
        expect(card("a")).to_contain_text("A: second")
        expect(card("a")).to_contain_text("can no longer be kept")
        expect(button(card("a"), "Keep")).to_have_count(0)
        expect(card("control")).not_to_contain_text("new/b")
        confirm(fan_out, "Remove")
        expect(page.get_by_text("No agent is live")).to_be_visible()
    finally:
        if place.get("/api/live"):
            place.cli("live", "rm", "n")
