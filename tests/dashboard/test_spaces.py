"""The Spaces pages: chatting, and saving, forking, merging and mounting checkpoints."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.spaces.conftest import echo
from tests.support import encode, user
from tests.support.upstream import DONE, SSE, Answer, delta, says

MODELS = '[chat.models]\nopenai = "m"\nanthropic = "c"\n'
TABLE = "Keep orders in one SQL table"
LOG = "Keep orders as an event log"


@pytest.fixture
def shop(page, box, upstream):
    """Opens the session `design` of the space `shop`, with more settings under [chat]. Returns the project."""

    def opened(chat=""):
        upstream.script = echo
        box.configure_user(f'[chat]\nprovider = "openai"\n{chat}\n{MODELS}')
        project = box.open()
        project.spaces.create("shop")
        project.sessions.create("design", "shop")
        page.goto(f"{box.start().url}/sessions/design")
        return project

    return opened


def field(within, label):
    return within.get_by_role("textbox", name=label, exact=True)


def turn(page, number):
    return page.get_by_role("article", name=f"Turn {number}")


def send(page, message):
    expect(page.get_by_label("Model", exact=True)).not_to_have_value("")
    field(page, "Message").fill(message)
    button(page, "Send").click()


def say(page, message):
    send(page, message)
    expect(page.get_by_role("article", name="Turn").last).to_contain_text(f"re {message}")
    expect(button(page, "Send")).to_be_visible()


def fill(page, **fields):
    button(page, "Save checkpoint").click()
    for name, text in fields.items():
        field(page, name.replace("_", " ").capitalize()).fill(text)


def save(page, **fields):
    fill(page, **fields)
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def create(page, kind, name):
    button(page, f"New {kind}").click()
    field(page, "Name").fill(name)
    button(page, "Create").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def badge(page, mode):
    return button(page, f"{mode}: checkpoint history")


def rows(page):
    return page.get_by_role("region", name="Branch tree").get_by_role("button")


def sent(upstream):
    """The last request's system prompt, and its other messages."""
    messages = upstream.seen[-1].json["messages"]
    system = "".join(message["content"] for message in messages if message["role"] == "system")
    return system, [message["content"] for message in messages if message["role"] != "system"]


def test_a_decision_forks_and_merges(page, box, upstream):
    upstream.script = echo
    box.configure_user(f'[chat]\nprovider = "openai"\n{MODELS}')
    scripts = []
    page.on("request", lambda request: scripts.append(request.url.rpartition("/")[2]))
    page.goto(box.start().url)
    expect(page.get_by_text("Nothing is recorded yet")).to_be_visible()
    assert "Workspace.js" not in scripts
    page.get_by_role("link", name="Spaces").click()
    create(page, "space", "shop")
    assert "Workspace.js" in scripts
    create(page, "session", "design")
    expect(badge(page, "FRESH")).to_be_visible()
    say(page, "One table for now")
    system, messages = sent(upstream)
    assert system == ""
    assert messages == ["One table for now"]
    save(page, title="Order storage", decisions=f"Ship weekly\n{TABLE}", open_questions="Audit trail?")
    expect(turn(page, 1)).to_contain_text("no longer sent")

    badge(page, "HEAD").click()
    button(page, "Fork").click()
    page.get_by_label("Name of the session").fill("events")
    button(page.get_by_role("dialog"), "Fork").click()
    expect(badge(page, "FORKED")).to_be_visible()
    say(page, "An event log?")
    system, messages = sent(upstream)
    assert TABLE in system
    assert messages == ["An event log?"]
    save(page, title="Events", decisions=f"Ship weekly\n{LOG}", open_questions="")

    page.get_by_role("link", name=re.compile("^design")).click()
    expect(turn(page, 1)).to_contain_text("One table for now")
    say(page, "Which database?")
    system, messages = sent(upstream)
    assert TABLE in system
    assert LOG not in system
    assert messages == ["Which database?"]
    save(page, title="PostgreSQL", decisions=f"Ship weekly\n{TABLE}\nRun on PostgreSQL")

    badge(page, "HEAD").click()
    expect(rows(page)).to_have_count(3)
    button(page, "Compare and merge").click()
    expect(page.get_by_text("Common ancestor: Order storage")).to_be_visible()
    expect(page.get_by_role("row", name="Decisions").locator("td")).to_contain_text([TABLE, "Ship weekly", LOG])
    expect(button(page, "Merge into main")).to_be_disabled()
    button(page, "Take B").click()
    expect(field(page, "Merged title")).to_have_value("Events")
    field(page, "Merged title").fill("Both")
    button(page, "Merge into main").click()
    expect(rows(page).first).to_contain_text("Both")
    say(page, "Where are we?")
    system, messages = sent(upstream)
    assert "# Both" in system
    assert LOG in system
    assert "Run on PostgreSQL" in system
    assert TABLE not in system
    assert "Audit" not in system
    assert messages == ["Where are we?"]

    rows(page).last.click()
    button(page, "Mount").click()
    expect(badge(page, "MOUNTED")).to_be_visible()
    page.reload()
    say(page, "Back then")
    system, messages = sent(upstream)
    assert TABLE in system
    assert LOG not in system
    assert "PostgreSQL" not in system
    assert messages == ["Back then"]
    button(page, "What the model sees").click()
    shown = page.get_by_role("complementary").locator("div > div > .verbatim")
    expect(shown).to_have_text([system, "Back then", "re Back then"])
    expect(page.locator(".exchange.unseen")).to_have_count(3)
    button(page, "Unmount").click()
    expect(badge(page, "HEAD")).to_be_visible()

    button(page, "shop / main · latest 1").click()
    page.get_by_label("Memory scope").select_option("3")
    button(page, "Attach").click()
    expect(button(page, "shop / main · latest 3")).to_be_visible()
    say(page, "Go on")
    system, messages = sent(upstream)
    assert re.findall("(?m)^# (.*)", system) == ["Order storage", "PostgreSQL", "Both"]
    assert messages == ["Where are we?", "re Where are we?", "Go on"]

    page.get_by_role("link", name=re.compile("^shop")).click()
    button(page.get_by_role("region", name="Brief"), "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == box.get("/api/spaces/shop")["brief"]
    for kind, name in (("session", "events"), ("space", "shop")):
        button(page, f"Delete {kind} {name}").click()
        button(page, "Delete").click()
        expect(page.get_by_role("link", name=re.compile(f"^{name}"))).to_have_count(0)
    [remaining] = box.get("/api/sessions")["items"]
    assert remaining["name"] == "design"
    assert remaining["space"] is None


def test_a_reply_streams_as_text_and_a_message_outlives_stop_and_failure(page, shop, upstream):
    project = shop()
    release = threading.Event()

    def slowly():
        yield delta("**bold** <img src=x> ![](http://127.0.0.1:1/a.png)")
        release.wait(30)
        yield from (delta(finish="stop"), DONE)

    upstream.script = lambda seen: Answer(slowly(), headers=SSE)
    send(page, "first")
    streaming = page.get_by_role("article", name="Reply in progress")
    expect(streaming.locator("strong")).to_have_text("bold")
    expect(streaming).to_contain_text("<img src=x> Image not loaded")
    expect(streaming.locator("img")).to_have_count(0)
    field(page, "Message").fill("second")
    button(page, "Stop").click()
    expect(field(page, "Message")).to_have_value("first\n\nsecond")
    assert upstream.seen[-1].wait_for_hang_up()
    release.set()

    upstream.always(Answer([encode({"error": {"message": "Out of credit"}})], status=402))
    field(page, "Message").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Out of credit")
    expect(field(page, "Message")).to_have_value("first\n\nsecond")
    assert project.sessions.get("design").turns == 0


def test_models_switch_and_a_key_goes_only_to_its_provider(page, shop, upstream):
    project = shop("context_tokens = { c = 60 }")
    page.get_by_label("Key, kept").fill("typed-canary")
    say(page, "one " * 40 + "more")
    assert upstream.seen[-1].headers["authorization"] == "Bearer typed-canary"
    assert "canary" not in page.evaluate("JSON.stringify([localStorage, sessionStorage, location.href])")
    page.get_by_label("Provider").select_option("anthropic")
    expect(turn(page, 1)).to_contain_text("dropped for length")
    say(page, "two")
    assert upstream.seen[-1].path == "/v1/messages"
    assert "canary" not in str(upstream.seen[-1].headers)
    expect(turn(page, 2)).to_contain_text("#2 · anthropic · c")
    page.get_by_label("Provider").select_option(label="mock (no real model)")
    send(page, "three")
    expect(turn(page, 3)).to_contain_text("[mock] You said: three")
    turn(page, 3).get_by_role("link").click()
    expect(page).to_have_url(re.compile(f"/node/{project.sessions.turns('design').items[0].node_id}"))


@pytest.mark.parametrize(
    ("way", "branch", "decisions"),
    [
        ("Take in their changes", "main", ["a\nb", "mine", "theirs"]),
        ("Save on a new branch", "design", ["a\nb", "old", "mine"]),
    ],
)
def test_a_moved_head_loses_no_input(page, shop, way, branch, decisions):
    project = shop()
    project.checkpoints.create("design", {"title": "First", "decisions": ["a\nb", "old"]})
    expect(page.get_by_text("Go on from “First”")).to_be_visible()
    fill(page, title="Mine")
    expect(page.get_by_text("No background model is configured")).to_be_visible()
    field(page, "Decisions").fill(field(page, "Decisions").input_value() + "\nmine")
    page.keyboard.press("Escape")
    project.sessions.create("other", "shop")
    project.checkpoints.create("other", {"title": "Theirs", "decisions": ["a\nb", "theirs"]})
    expect(page.get_by_text("Go on from “Theirs”")).to_be_visible()
    fill(page)
    button(page, "Save").click()
    expect(page.get_by_text("The head moved to “Theirs”")).to_be_visible()
    button(page, way).click()
    if branch == "main":
        expect(page.get_by_text("They removed: old")).to_be_visible()
        button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    saved = project.checkpoints.list().items[0]
    assert saved.title == "Mine"
    assert saved.branch == branch
    assert saved.decisions == decisions


def test_drafts_come_from_a_transcript_or_a_node_and_can_be_undone(page, shop, box, upstream):
    project = shop('background_provider = "openai"')
    node = box.chat(user("Use the blue cache")).id
    fill(page, title="Typed")
    page.get_by_role("combobox", name="Draft from").select_option("transcript")
    field(page, "Transcript to draft from").fill("Pasted words")
    upstream.script = says("Sorry")
    button(page, "Draft with AI").click()
    expect(page.get_by_text("is not usable")).to_be_visible()
    upstream.script = says(json.dumps({"title": "Drafted", "decisions": ["Rewrite everything"]}))
    button(page, "Draft with AI").click()
    expect(page.get_by_text("Check that this was decided")).to_be_visible()
    assert b"Pasted words" in upstream.seen[-1].body
    button(page, "Undo").click()
    expect(field(page, "Title")).to_have_value("Typed")
    page.get_by_role("combobox", name="Draft from").select_option("node")
    field(page, "Node id or tag").fill(node)
    page.keyboard.press("Enter")
    expect(field(page, "Title")).to_have_value("Drafted")
    assert b"blue cache" in upstream.seen[-1].body
    button(page, "Save").click()
    expect(badge(page, "HEAD")).to_be_visible()
    assert [checkpoint.nodes for checkpoint in project.checkpoints.list().items] == [[node]]


def test_saving_outside_a_space_asks_for_one(page, box):
    page.goto(f"{box.start().url}/spaces")
    create(page, "session", "50% ready?")
    button(page, "Save checkpoint").click()
    page.get_by_label("Name of the new space").fill("a & b")
    button(page, "Attach").click()
    field(page, "Title").fill("First")
    button(page, "Save").click()
    expect(badge(page, "HEAD")).to_be_visible()
    expect(button(page, "a & b / main · latest 1")).to_be_visible()


def test_the_demo_has_a_merged_decision_and_drafts_with_the_mock(page, demo):
    page.goto(f"{demo.url}/sessions/design?panel=history")
    expect(rows(page)).to_have_count(5)
    expect(rows(page).first).to_contain_text("merged into main")
    fill(page)
    button(page, "Draft with AI").click()
    expect(field(page, "Summary")).to_have_value(re.compile(r"^\[mock\]"))
    expect(field(page, "Decisions")).to_have_value(
        f"Ship weekly\nRun on PostgreSQL\n{LOG}\nRecord a refund as its own event"
    )
    button(page, "Save").click()
    expect(rows(page)).to_have_count(6)
    button(page, "Compare and merge").click()
    expect(page.get_by_text("Settle the title and the summary")).to_be_visible()
