"""How the page stays in touch: signing in and out, and changes made elsewhere."""

import re

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import assistant, user


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_changed_token_asks_for_a_sign_in_and_signing_out_closes_every_tab(page, box):
    box.env["FORKMIND_TOKEN"] = "first-token"
    page.goto(f"{box.start().url}/runs")
    sign_in(page, " first-token ")
    status = page.get_by_role("navigation", name="Sections").get_by_role("status")
    expect(status).to_have_text("Live")

    box.stop()
    box.env["FORKMIND_TOKEN"] = "second-token"
    box.start("--port", box.port)
    expect(status).to_have_text("Not signed in")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in").click()
    sign_in(opened.value, "second-token")
    expect(button(opened.value, "Sign out")).to_be_visible()
    expect(page.get_by_role("link", name="Sign in")).to_have_count(0)

    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    expect(opened.value.get_by_label("Token")).to_be_visible()
    assert page.request.get(f"{box.url}/api/graph").status == 401


def test_tags_pins_and_removals_made_elsewhere_appear(page, box):
    doomed = box.start().chat(user("soon removed")).id
    kept = box.chat(user("kept")).id
    page.goto(box.url)
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(button(page, "Sign out")).to_have_count(0)
    box.cli("rm", doomed, "--yes")
    expect(page.locator("tbody tr")).to_have_count(1)

    page.locator("tbody tr").get_by_role("link").first.click()
    expect(page.locator(".react-flow__node")).to_have_count(1)
    box.cli("tag", "from-afar", kept)
    expect(page.locator(".react-flow__node")).to_contain_text("from-afar")

    child = box.chat(user("kept"), assistant("OK"), user("more")).id
    page.goto(f"{box.url}/node/{child}")
    page.locator(".react-flow__node", has_text="from-afar").click()
    expect(page).to_have_url(re.compile(kept))
    box.cli("rm", child, "--yes")
    expect(page.locator(".react-flow__node")).to_have_count(1)

    page.get_by_role("link", name="Tests").click()
    expect(page.get_by_text("No test is pinned yet")).to_be_visible()
    box.cli("regression", "pin", kept, "--name", "pinned-afar")
    expect(page.get_by_text("pinned-afar").first).to_be_visible()

    page.go_back()
    expect(page.locator(".react-flow__node")).to_have_count(1)
    box.cli("rm", kept, "--yes")
    expect(page.get_by_text("That could not be loaded")).to_be_visible()
    expect(page.locator(".react-flow__node")).to_have_count(0)
