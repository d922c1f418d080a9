"""The dashboard for named users: who is signed in, authors, what a role may not do, and the end of a token."""

import re

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import user
from tests.support.users import SERVERS_TOKEN, as_user, new_token


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_spaces_checkpoints_are_filtered_by_author(page, box):
    box.start().http("POST", "/api/spaces", {"name": "shop"})
    box.http("POST", "/api/sessions", {"name": "design", "space": "shop"})
    for author in ("ada", "bob", "ada"):
        box.http("POST", "/api/checkpoints", {"session": "design", "author": author, "fields": {"title": "Plan"}})
    page.goto(f"{box.url}/spaces/shop")
    checkpoints = page.get_by_role("region", name="Branch tree").get_by_role("button")
    expect(checkpoints).to_contain_text(["by ada", "by bob", "by ada"])
    page.locator(".page > header").get_by_label("Author").select_option("bob")
    expect(checkpoints).to_have_count(1)
    checkpoints.click()
    expect(page.get_by_text("Saved by bob")).to_be_visible()


def test_a_viewer_filters_by_author_cannot_fork_and_is_sent_to_sign_in_when_revoked(page, box):
    box.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
    ada = new_token(box, "ada", "member")
    viewer = new_token(box, "vic", "viewer")
    node = box.start().chat(user("from ada"), headers=as_user(ada)).id
    box.chat(user("from nobody"), headers=as_user(SERVERS_TOKEN))
    page.goto(box.url)
    sign_in(page, viewer)
    sidebar = page.get_by_role("navigation", name="Sections")
    expect(sidebar).to_contain_text("vic viewer")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Author").select_option("ada")
    expect(page.locator("tbody tr")).to_have_count(1)

    page.get_by_role("link", name="from ada").click()
    expect(page.get_by_label("Inspector", exact=True)).to_contain_text("by ada")
    expect(button(page, "Fork")).to_be_disabled()
    expect(button(page, "Fork")).to_have_attribute("title", re.compile("needs the role member or admin"))

    box.cli("token", "revoke", "vic")
    expect(page.get_by_text("Your token was revoked")).to_be_visible()
    sign_in(page, ada)
    expect(page).to_have_url(re.compile(f"/node/{node}"))
    expect(sidebar).to_contain_text("ada member")
    expect(button(page, "Fork")).to_be_enabled()

    # The server refuses a recorder every page, so its token shows how a refusal is drawn.
    recorder = as_user(new_token(box, "ci", "recorder"))
    page.route("**/api/ui/runs*", lambda route: route.continue_(headers=recorder))
    sidebar.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("heading", name="You may not see this")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("needs the role viewer")
