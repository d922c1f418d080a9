"""On a store that has been worked in, every way into a step shows the same attempt as the command line."""

import re
from dataclasses import dataclass

import pytest
from playwright.sync_api import Page, expect

from tests.dashboard.support import button
from tests.support import encode
from tests.support.lived_in import LivedIn, live_in
from tests.support.sandbox import Sandbox
from tests.support.upstream import Answer, completion


@dataclass(kw_only=True)
class Visit:
    """A browser on the dashboard of a lived-in store."""

    page: Page
    box: Sandbox
    store: LivedIn

    @property
    def inspector(self):
        return self.page.get_by_role("complementary", name="Inspector")

    def open(self, path):
        self.page.goto(self.box.url + path)

    def switch_to(self, path):
        """Goes to another kind of view as a link would, which is cheaper than loading the page again."""
        self.page.evaluate("path => history.pushState(null, '', path)", path)

    def card(self, node_id):
        return self.page.locator(f'[data-node="{node_id}"]')

    def expect_card(self, ref):
        expect(self.card(ref.partition("@")[0])).to_have_attribute("data-attempt", ref)

    def expect_open(self, ref):
        """The selected card and the inspector show this attempt, as `forkmind show` gives it."""
        node = self.box.json("show", ref)
        words = node["turn"]["text"] or node["turn"]["error"]
        card = self.page.locator('.card[aria-current="true"]')
        expect(card).to_have_attribute("data-attempt", ref)
        expect(card).to_contain_text(words)
        expect(self.inspector.get_by_role("heading", level=2)).to_have_text(ref)
        expect(self.inspector).to_contain_text(words)
        if step := node["meta"]["step"]:
            expect(card).to_contain_text(f"step {step} ·")
            expect(self.inspector).to_contain_text(f"Step {step} of the run")


@pytest.fixture
def visit(page, box, upstream):
    store = live_in(box, upstream)
    box.start()
    return Visit(page=page, box=box, store=store)


def test_every_way_into_a_step_shows_one_attempt(visit):
    by_conversation_list(visit)
    by_run_list(visit)
    by_card_and_keyboard(visit)
    by_chart(visit)
    by_comparison(visit)
    by_address(visit)
    by_capsule(visit)


def by_conversation_list(visit):
    for search in ([], ["--run", "first"]):
        [listed, *_] = [step for step in visit.box.json("log", *search)["items"] if step["id"] != visit.store.refused]
        visit.open("/?run=first" if search else "/")
        row = visit.page.locator("tbody tr", has=visit.page.get_by_role("link", name="The capital?"))
        expect(row).to_contain_text(listed["reply"])
        row.get_by_role("link").first.click()
        visit.expect_open(listed["ref"])


def by_run_list(visit):
    for run in ("first", "second", "offline"):
        opening, closing = reversed(visit.box.json("log", "--run", run)["items"])
        visit.page.get_by_role("link", name="Runs", exact=True).click()
        visit.page.get_by_role("link", name=re.compile(f"^{run}")).click()
        row = visit.page.locator("tbody tr", has_text=opening["reply"])
        row.get_by_role("link").first.click()
        visit.expect_open(opening["ref"])
        visit.expect_card(closing["ref"])
        expect(visit.inspector.get_by_role("link", name=run, exact=True)).to_be_visible()


def by_card_and_keyboard(visit):
    opening, closing, fork = visit.store.opening, visit.store.closing, visit.store.fork
    visit.open(f"/node/{opening}@1")
    visit.card(closing).click()
    visit.expect_open(f"{closing}@1")
    for key, ref in (("k", f"{opening}@1"), ("j", f"{closing}@1"), ("l", f"{fork}@2"), ("h", f"{closing}@2")):
        visit.page.keyboard.press(key)
        visit.expect_open(ref)
        if key == "l":  # The fork was made from the second run.
            visit.expect_card(f"{opening}@2")
    visit.card(opening).press("Enter")
    visit.expect_open(f"{opening}@2")


def by_chart(visit):
    opening, closing = visit.store.opening, visit.store.closing
    bars = visit.page.get_by_role("figure").first.get_by_role("link")
    visit.switch_to("/runs/offline")
    expect(visit.page.get_by_role("region", name="Usage")).to_contain_text("served from a recording")
    visit.open("/runs/first")
    bars.last.click()
    visit.expect_open(f"{closing}@1")
    button(visit.inspector, "Details").click()
    expect(bars.first).to_have_accessible_name(re.compile(f"Step 1, {opening}@1: .*input [1-9]"))
    expect(visit.inspector.get_by_role("link", name=f"{opening}@1", exact=True)).to_be_visible()
    bars.first.click()
    visit.expect_open(f"{opening}@1")


def by_comparison(visit):
    opening = visit.store.opening
    visit.switch_to("/compare?a=run:first&b=run:second")
    expect(visit.page.locator(".sides a")).to_have_text(["first", "second"])
    visit.page.get_by_role("link", name="1 differs").click()
    expect(visit.page.get_by_text("They first differ at the reply.")).to_be_visible()
    visit.page.locator(".sides").get_by_role("link", name=f"{opening}@1").click()
    visit.expect_open(f"{opening}@1")
    visit.card(visit.store.closing).click(modifiers=["Shift"])
    expect(visit.page.locator(".sides a")).to_have_text([f"{opening}@1", f"{visit.store.closing}@1"])


def by_address(visit):
    opening, closing, fork = visit.store.opening, visit.store.closing, visit.store.fork
    failed_resend, failed_test = f"{closing}@3", f"{closing}@5"
    for pasted, ref in (
        ("answer", f"{closing}@2"),
        ("answer@3", failed_resend),
        (failed_test, failed_test),
        (f"{fork}@1", f"{fork}@1"),
        (f"{closing}@1", f"{closing}@1"),
    ):
        visit.open(f"/node/{pasted}")
        visit.expect_open(ref)
    visit.page.reload()
    visit.expect_open(f"{closing}@1")
    visit.expect_card(f"{opening}@1")


def by_capsule(visit):
    opening, closing = visit.store.opening, visit.store.closing
    saved = visit.box.open().capsules.save_node(f"{closing}@1")
    visit.switch_to(f"/capsules/{saved.id}")
    sources = visit.page.locator(".sources").get_by_role("link")
    expect(sources).to_have_text([f"{opening}@1", f"{closing}@1"])
    sources.last.click()
    visit.expect_open(f"{closing}@1")


def test_every_action_takes_the_attempt_that_is_shown(visit, upstream):
    page, store = visit.page, visit.store
    shown = f"{store.closing}@1"

    def sent_by(key, submit, fields=()):
        """The body that the form behind this key sends, when it is opened right after a move."""
        visit.open(f"/node/{store.opening}@1")
        visit.expect_card(shown)
        page.keyboard.press("j")
        page.keyboard.press(key)
        dialog = page.get_by_role("dialog")
        for label, text in fields:
            dialog.get_by_role("textbox", name=label).fill(text)
        with page.expect_response(lambda response: response.request.method == "POST") as answered:
            button(dialog, submit).click()
        return answered.value.request.post_data

    assert shown in sent_by("p", "Pin", [("Name", "first-answer")])
    assert shown in sent_by("a", "Archive")
    assert shown in sent_by("f", "Send", [("Hints", "Be brief.")])
    page.locator(".branch").get_by_role("link", name="Open").click()
    expect(page.locator('.card[aria-current="true"]')).to_contain_text("OK")
    compare = visit.inspector.get_by_role("link", name="Compare this node")
    expect(compare).to_have_attribute("href", re.compile(f"a={store.closing}%401&"))

    lookup = completion("Looking again.", [("call_again", "atlas", {"country": "France"})])
    replies = iter([lookup, completion("Still Paris.")])
    upstream.script = lambda seen: Answer([encode(next(replies))])
    visit.open(f"/node/{store.opening}@1?action=replay")
    button(page.get_by_role("dialog"), "Send").click()
    page.locator(".branch").nth(1).get_by_role("link", name="Compare").click()
    expect(page.locator(".sides a").first).to_have_text(shown)
