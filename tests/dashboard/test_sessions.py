"""Sessions in the page: finding and renaming them, and what a reload, a deletion or a lost provider does."""

import re
import threading

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.dashboard.test_spaces import MODELS, field, say, send, turn
from tests.spaces.conftest import echo
from tests.support import eventually
from tests.support.upstream import SSE, Answer, delta

POLL_MS = 2000  # How often the page looks for changes that were made elsewhere.


def test_sessions_are_found_renamed_started_and_deleted(page, box, upstream):
    upstream.script = echo
    box.configure_user(f'[providers.old]\nurl = "{upstream.url}"\n{MODELS}')
    project = box.open()
    project.spaces.create("shop")
    project.sessions.create("design", "shop")
    project.sessions.chat("design", "hello", provider="old", model="m")
    project.sessions.chat("design", "Use a broker")
    first = project.checkpoints.create("design", {"title": "First"})
    project.sessions.fork(first.id, "side")
    project.checkpoints.create("side", {"title": "Second"})
    project.sessions.fork(first.id, "spare")
    project.sessions.remove("spare")
    box.configure_user(f'[chat]\nprovider = "openai"\n{MODELS}')
    page.clock.install()
    page.goto(f"{box.start().url}/spaces")

    page.get_by_label("Search sessions").fill("BROKER")
    expect(page.locator(".rail mark")).to_have_text("broker")
    page.get_by_role("link", name=re.compile("^design.*Use a broker")).click()
    expect(turn(page, 2)).to_have_attribute("aria-current", "true")
    turn(page, 2).get_by_role("link").click()
    page.get_by_role("complementary", name="Inspector").get_by_role("link", name="design, turn 2").click()
    expect(turn(page, 2)).to_have_attribute("aria-current", "true")

    expect(page.get_by_text("old, which is no longer configured")).to_be_visible()
    page.get_by_label("Provider").select_option("anthropic")
    say(page, "Go on")

    button(page, "Rename session").click()
    page.keyboard.type("plan\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("plan")
    page.get_by_role("link", name="Saved “First” on main").click()
    sources = page.get_by_role("region", name="Selected checkpoint").get_by_role("link")
    expect(sources).to_have_text([f"{node}@1" for node in first.nodes])

    page.get_by_role("link", name=re.compile("^shop")).click()
    button(page, "Remove branch spare").click()
    expect(page.get_by_role("region", name="Empty branches")).to_have_count(0)
    button(page, "Start a session").click()
    button(page, "Create").click()
    expect(button(page, "shop / side · latest 1")).to_be_visible()
    expect(page.get_by_label("Provider")).to_have_value("anthropic")

    field(page, "Message").fill("Not sent yet")
    project.sessions.rename("chat-3", "elsewhere")
    page.clock.fast_forward(POLL_MS)
    expect(page).to_have_url(re.compile("/sessions/elsewhere"))
    expect(field(page, "Message")).to_have_value("Not sent yet")
    project.sessions.remove("elsewhere")
    page.clock.fast_forward(POLL_MS)
    expect(page.get_by_text("The session elsewhere was deleted")).to_be_visible()
    expect(page.get_by_text("Not sent yet")).to_be_visible()


def test_a_reload_loses_no_text_and_a_title_does_not_block_send(page, box, upstream):
    box.configure_user(f'[chat]\nprovider = "openai"\nbackground_provider = "anthropic"\n{MODELS}')
    project = box.open()
    project.sessions.create("design")
    may_title = threading.Event()

    def stall(seen):
        yield delta("Half a reply")
        seen.wait_for_hang_up()

    def title_last(seen):
        if not seen.json.get("stream"):
            may_title.wait(30)
        return echo(seen)

    upstream.script = lambda seen: Answer(stall(seen), headers=SSE)
    page.goto(f"{box.start().url}/sessions/design")
    send(page, "first")
    expect(page.get_by_role("article", name="Reply in progress")).to_contain_text("Half a reply")
    field(page, "Message").fill("second")
    page.reload()
    expect(field(page, "Message")).to_have_value("first\n\nsecond")
    expect(page.get_by_role("article", name="Unfinished reply")).to_contain_text("Half a reply")

    upstream.script = title_last
    say(page, "one")
    say(page, "two")
    may_title.set()
    assert eventually(lambda: project.sessions.get("design").title == "re one")
