"""One visit to the demo, which only reads: its runs, its example prices, its tags and its capsule."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import assistant, user


def test_the_demo_shows_its_runs_prices_and_capsule(page, demo):
    page.goto(f"{demo.url}/runs/fix-paging")
    a_run_has_a_chart(page)
    calls_have_example_prices(page, demo)
    a_failed_step_opens_as_its_own_attempt(page)
    two_runs_compare(page, demo)
    a_search_finds_a_tag(page, demo)
    the_capsule_verifies(page, demo)


def a_run_has_a_chart(page):
    tokens_chart = page.get_by_role("region", name="Usage").get_by_role("figure").first
    expect(tokens_chart.get_by_role("link")).to_have_count(6)


def calls_have_example_prices(page, demo):
    expect(page.get_by_role("navigation", name="Sections")).to_contain_text("example prices")
    expect(page.locator("tbody tr").last).to_contain_text("$0.00")

    turn = demo.node("winning-fix")["turn"]
    assert 0 < turn["cachedTokens"] < turn["inputTokens"]
    for node in demo.get("/api/graph")["nodes"]:
        assert node["meta"]["cost"] > 0
    fresh_tokens = turn["inputTokens"] - turn["cachedTokens"]
    dollars = (3 * fresh_tokens + 0.3 * turn["cachedTokens"] + 15 * turn["outputTokens"]) / 1e6
    assert demo.node("winning-fix")["meta"]["cost"] == pytest.approx(dollars)


def a_failed_step_opens_as_its_own_attempt(page):
    page.locator("tr", has_text="rate limited").get_by_role("link").click()
    expect(page.get_by_role("complementary", name="Inspector")).to_contain_text("@1error")


def two_runs_compare(page, demo):
    page.goto(f"{demo.url}/runs?tool=edit_file")
    expect(page.locator("tbody tr")).to_have_count(2)
    for checkbox in page.get_by_role("checkbox").all():
        checkbox.check()
    page.get_by_role("button", name="Compare the two").click()
    expect(page.get_by_text("They first differ at")).to_contain_text("step 1")
    expect(page.get_by_role("link", name="A 2, B 4 differs")).to_be_visible()
    expect(page.get_by_text("Their common ancestor is")).to_contain_text(demo.node("failed-fix~3")["id"])


def a_search_finds_a_tag(page, demo):
    page.goto(f"{demo.url}/?q=winning-fix")
    expect(page.locator("tbody tr")).to_contain_text("ref: winning-fix")


def the_capsule_verifies(page, demo):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name="Capsules").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Capsules")
    page.get_by_role("link", name="Paging bug").click()
    button(page, "Verify").click()
    expect(page.get_by_text("This project's copy verifies")).to_be_visible()
    assert not (demo.home / "keys").exists()


def test_outside_the_demo_the_mock_has_no_price_and_no_cache(box):
    reply = box.start().chat(
        user("a"), assistant("b"), user("c"), model="mock-coder", path="/p/mock/v1/chat/completions"
    )
    node = box.node(reply.id)
    assert node["meta"]["cost"] is None
    assert node["turn"]["cachedTokens"] is None
