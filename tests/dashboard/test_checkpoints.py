"""The checkpoint form and the merge dialog: nothing typed is lost, and only what was meant is saved."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support.upstream import Answer, says


@pytest.fixture
def shop(box, upstream):
    """A project with the session `design` in the space `shop`, and a background model."""
    upstream.script = says("Noted")
    box.configure_user(
        f'[providers.retired]\nurl = "{upstream.url}"\n'
        '[chat]\nprovider = "mock"\nbackground_provider = "openai"\nbackground_model = "m"\n'
    )
    project = box.open()
    project.spaces.create("shop")
    project.sessions.create("design", "shop")
    return project


def field(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def save(page):
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_the_form_loses_no_text_and_saves_only_on_request(page, shop, box, upstream):
    shop.sessions.chat("design", "first")
    page.goto(f"{box.start().url}/sessions/design")
    button(page, "Save checkpoint").click()
    field(page, "Title").fill("Typed")
    field(page, "Title").press("Enter")
    page.get_by_role("dialog").get_by_label("Key, kept").fill("typed-canary")
    page.keyboard.press("Enter")
    page.get_by_role("combobox", name="Draft from").select_option("transcript")
    field(page, "Transcript to draft from").fill("Pasted words")
    assert "canary" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    page.reload()
    button(page, "Save checkpoint").click()
    expect(field(page, "Transcript to draft from")).to_have_value("Pasted words")
    assert shop.checkpoints.list().items == []

    asked = threading.Event()
    release = threading.Event()

    def never():
        asked.set()
        release.wait(30)
        yield b""

    upstream.script = lambda seen: Answer(never())
    button(page, "Draft with AI").click()
    assert asked.wait(20)
    button(page, "Cancel the draft").click()
    assert upstream.seen[-1].wait_for_hang_up()
    release.set()

    for title in ("First draft", "Second draft"):
        upstream.script = says(json.dumps({"title": title}))
        button(page, "Draft with AI").click()
        expect(field(page, "Title")).to_have_value(title)
    page.keyboard.press("Escape")
    button(page, "Save checkpoint").click()
    button(page, "Undo").click(click_count=2)
    expect(field(page, "Title")).to_have_value("Typed")
    button(page, "Redo").click()
    expect(page.get_by_text("not written from turn 1,")).to_be_visible()
    field(page, "Decisions").fill("    - Ship weekly\n    - Use SQL\n      for orders")
    field(page, "Tasks").fill("Typed\n")
    page.evaluate(r"navigator.clipboard.writeText('  Pasted\n  Pasted too')")
    field(page, "Tasks").press("ControlOrMeta+v")
    expect(field(page, "Tasks")).to_have_value("Typed\nPasted\nPasted too")
    save(page)
    [saved] = shop.checkpoints.list().items
    assert saved.title == "First draft"
    assert saved.decisions == ["Ship weekly", "Use SQL\nfor orders"]
    assert [turn.message for turn in shop.sessions.context("design").turns] == ["first"]


def test_the_form_follows_its_session_into_any_space(page, shop, box):
    shop.checkpoints.create("design", {"title": "Shop", "decisions": ["Sizes:\n- small\n- large"]})
    shop.spaces.create("zoo")
    shop.sessions.create("keeper", "zoo")
    shop.checkpoints.create("keeper", {"title": "Zoo", "decisions": ["Feed daily"]})
    shop.sessions.create("loose")
    shop.sessions.chat("loose", "first", provider="retired", model="m")
    box.configure_user("")
    page.goto(f"{box.start().url}/sessions/loose")
    button(page, "Save checkpoint").click()
    expect(page.get_by_role("combobox", name="Space")).to_have_value("shop")
    button(page, "Attach").click()
    expect(field(page, "Title")).to_have_value("Shop")
    save(page)
    assert shop.checkpoints.list().items[0].decisions == ["Sizes:\n- small\n- large"]

    button(page, "Save checkpoint").click()
    field(page, "Title").fill("Mine")
    shop.sessions.chat("loose", "after the form", provider="mock")
    shop.sessions.attach("loose", "zoo")
    expect(page.get_by_text("The session is now on zoo / main")).to_be_visible()
    button(page, "Take in their changes").click()
    save(page)
    saved = shop.checkpoints.list("zoo").items[0]
    assert saved.title == "Mine"
    assert "Feed daily" in saved.decisions
    assert [turn.message for turn in shop.sessions.context("loose").turns] == ["after the form"]


def test_a_merge_is_shown_first_and_its_texts_stay_with_their_pair(page, shop, box):
    base = shop.checkpoints.create("design", {"title": "Base", "decisions": ["Use FTP"]}).id
    shop.sessions.fork(base, "events")
    shop.sessions.fork(base, "untitled")
    events = shop.checkpoints.create("events", {"title": "Events", "decisions": ["Use a log"]}).id
    untitled = shop.checkpoints.create("untitled", {"decisions": ["Use FTP"]}).id
    ours = shop.checkpoints.create("design", {"title": "Ours", "decisions": ["Use FTP", "Use SQL"]}).id
    page.goto(f"{box.start().url}/spaces/shop?checkpoint={ours}")
    merge = button(page, "Merge into main")
    button(page, "Compare and merge").click()
    field(page, "Merged title").fill("Both")
    expect(merge).to_be_enabled()
    field(page, "Merged title").fill(" ")
    expect(merge).to_be_disabled()
    field(page, "Merged title").fill("Both")

    page.get_by_label("Checkpoint B").select_option(untitled)
    expect(field(page, "Merged title")).to_have_value("")
    expect(merge).to_be_disabled()
    button(page, "Take B").click()
    expect(merge).to_be_enabled()
    page.get_by_label("Checkpoint B").select_option(events)
    page.keyboard.press("Escape")
    button(page, "Compare and merge").click()
    result = page.get_by_role("region", name="Merged result")
    expect(result).to_contain_text("Both")
    expect(result.get_by_role("listitem")).to_have_text(["Use SQL", "Use a log"])
    expect(page.get_by_role("region", name="Removed by the merge")).to_contain_text("Use FTP (Decisions, removed by B)")
    merge.click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert shop.checkpoints.list().items[0].decisions == ["Use SQL", "Use a log"]
