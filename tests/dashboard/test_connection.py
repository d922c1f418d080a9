"""How the page stays in touch: signing in and out, changes made elsewhere, and the demo's example prices."""

import re

import pytest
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


def test_the_demo_prices_its_calls_and_says_that_the_prices_are_examples(page, demo):
    page.goto(f"{demo.url}/runs/fix-paging")
    expect(page.get_by_role("navigation", name="Sections")).to_contain_text("example prices")
    expect(page.locator("tbody tr").last).to_contain_text("$0.00")

    turn = demo.node("winning-fix")["turn"]
    assert 0 < turn["cachedTokens"] < turn["inputTokens"]
    for node in demo.get("/api/graph")["nodes"]:
        assert node["meta"]["cost"] > 0
    fresh_tokens = turn["inputTokens"] - turn["cachedTokens"]
    dollars = (3 * fresh_tokens + 0.3 * turn["cachedTokens"] + 15 * turn["outputTokens"]) / 1e6
    assert demo.node("winning-fix")["meta"]["cost"] == pytest.approx(dollars)


def test_outside_the_demo_the_mock_has_no_price_and_no_cache(box):
    reply = box.start().chat(
        user("a"), assistant("b"), user("c"), model="mock-coder", path="/p/mock/v1/chat/completions"
    )
    node = box.node(reply.id)
    assert node["meta"]["cost"] is None
    assert node["turn"]["cachedTokens"] is None
