"""A shared page, opened as a file with the network off, and the dialog that downloads one."""

import json

import pytest
from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import assistant, user
from tests.support.misled import CAUSE, NOTE, misled_model, record_misled_run
from tests.support.recording import Recorder
from tests.support.upstream import completion
from tests.support.whole_runs import MARKUP, add_other_calls, record_agent

KEY = "sk-proj-made0up1for2this3test4only"
ENDS_A_SCRIPT = "<!-- <script> </script><script>document.title = 'ran'</script>"
SERVER_ACTIONS = "Fork|Replay|Pin|Archive|Compare|compare|Why\\?|Ask again|Share|Download|curl|Conversations|Runs"


@pytest.fixture
def offline(browser):
    """A page with no network. It fails the test if it throws, logs an error, or asks for anything but a page's file."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: "/bug.html" in request.url or faults.append(request.url))
        yield page
    assert faults == []


def open_shared(page, box, run, *flags):
    path = box.home / "Downloads #1" / "bug.html"
    box.cli("share", run, "--out", path, "--yes", *flags)
    page.goto(path.as_uri())


def expect_no_server_action(page):
    expect(page.locator(f"main :is(a, button):text-matches({json.dumps(SERVER_ACTIONS)})")).to_have_count(0)


def test_steps_graph_search_and_blame_work_from_the_file(offline, box, upstream):
    page = offline
    blamed = record_misled_run(box)
    upstream.script = misled_model
    box.cli("blame", blamed, "--yes")
    box.cli("fork", blamed, "--hint", "Be stingy.")
    open_shared(page, box, "misled")
    inspector = page.get_by_label("Inspector", exact=True)

    expect(page.get_by_role("heading", name="named-misled")).to_be_visible()
    expect(page.locator("tbody tr")).to_contain_text(["We open at nine", CAUSE, "Order 7 is late", "refund"])
    expect_no_server_action(page)

    page.get_by_role("link", name="Step 4", exact=True).click()
    expect(inspector.locator(".reply strong").first).to_have_text("pay it")
    expect_no_server_action(page)
    page.locator(".card", has=page.locator(".chip.fork")).click()
    expect(inspector).to_contain_text("Be stingy.")
    button(inspector, "Details").click()
    expect(inspector.get_by_role("link", name=blamed)).to_be_visible()
    expect_no_server_action(page)
    button(inspector, "JSON").click()
    page.reload()
    expect(inspector.locator("pre")).to_contain_text('"request": {')
    expect_no_server_action(page)

    page.get_by_label("Search this run").fill("PARCELS go")
    page.keyboard.press("Enter")
    expect(page.locator(".tally")).to_have_text("1 of 1 hit")
    expect(inspector.locator("mark")).to_have_text("Parcels go")

    page.get_by_role("link", name="Blame: Step 4").click()
    expect(page.get_by_role("region", name="Why?").locator("mark")).to_have_text([CAUSE, NOTE])
    expect(inspector.locator("mark")).to_have_text(CAUSE)
    expect(page.locator(".card .stop")).to_have_text(["cause", "effect"])
    expect_no_server_action(page)

    page.go_back()
    expect(page.locator(".tally")).to_have_text("1 of 1 hit")


def test_files_input_and_other_calls_are_in_the_file(offline, box):
    page = offline
    record_agent(box, "plus", f"+ is right. {KEY}".encode())
    add_other_calls(box, "plus")
    open_shared(page, box, "plus")

    page.get_by_role("button", name="docs.example").click()
    expect(page.locator(".bodies pre")).to_have_text(MARKUP)
    button(page, "Input").click()
    expect(page.get_by_role("region", name="Input")).to_have_text("+ is right. [redacted]")
    button(page, "Files").click()
    expect(page.get_by_role("region", name="Files").locator("ins").first).to_contain_text(MARKUP)
    button(page, "Steps").click()
    page.get_by_role("link", name="calc.py").click()
    expect(page.get_by_label("Inspector", exact=True).locator("ins")).to_have_text("+    return a + b")

    page.goto("about:blank")
    open_shared(page, box, "plus", "--no-files", "--no-redact")
    expect(page.get_by_label("About this page")).to_contain_text("Secrets are not masked")
    button(page, "Input").click()
    expect(page.get_by_role("region", name="Input")).to_contain_text(KEY)
    expect(button(page, "Files")).to_have_count(0)


def test_recorded_text_stays_text_and_findings_are_masked(offline, box):
    page = offline
    long_text = "".join(f"Line {number} of a long text ☕\n" for number in range(130))
    markdown = "![chart](https://pictures.example/a.png) and [a link](https://docs.example/b)"
    call = ("c", "log_in", {"with": KEY})
    calling = completion("", [call])["choices"][0]["message"]
    messages = [user(ENDS_A_SCRIPT), assistant(markdown), user(long_text)]
    with Recorder(box, "odd") as record:
        for _ in range(4):
            record.chat(*messages, reply="", calls=[call], seed=2**63 - 1)
            messages += [calling, {"role": "tool", "tool_call_id": "c", "content": "Refused."}]
    open_shared(page, box, "odd")
    inspector = page.get_by_label("Inspector", exact=True)

    expect(page.get_by_label("About this page")).to_contain_text("Secrets are masked")
    page.locator(".headline", has_text="loop").click()
    expect(page.locator(".waste", has_text="loop")).to_contain_text("[redacted]")
    page.locator(".waste").get_by_role("link", name="Step 3").first.click()
    inspector.get_by_label("Plain text").check()
    assert inspector.locator(".message pre").all_text_contents()[:3] == [ENDS_A_SCRIPT, markdown, long_text]
    inspector.get_by_label("Plain text").uncheck()
    expect(inspector).to_contain_text("Image not loaded: https://pictures.example/a.png and a link (https://docs")
    expect(inspector.locator(".message :is(a, img)")).to_have_count(0)
    button(inspector, "Details").click()
    expect(inspector).to_contain_text(str(2**63 - 1))


def test_the_files_policy_forbids_the_network(box, upstream, browser):
    with Recorder(box, "one") as record:
        record.chat(user("Hello"))
    with browser.new_context() as online:
        page = online.new_page()
        open_shared(page, box, "one")
        outcome = page.evaluate(
            "url => fetch(url, {mode: 'no-cors'}).then(() => 'sent', () => 'refused')", upstream.url
        )
    assert outcome == "refused"
    assert upstream.seen == []


def test_a_runs_page_lists_what_goes_in_and_has_both_downloads(page, box):
    with Recorder(box, "bug") as record:
        record.chat(user(f"Log in with {KEY}"))
    page.goto(f"{box.start().url}/runs/bug")
    button(page, "Share").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("What goes in")).to_contain_text("1 step")
    expect(dialog.get_by_label("What looks like a secret")).to_contain_text("a key, token or password")
    expect(dialog).not_to_contain_text(KEY)

    def download(name):
        with page.expect_download() as started:
            button(dialog, name).click()
        return started.value

    html = download("Download the page")
    assert html.suggested_filename == "named-bug.html"
    assert "Log in with [redacted]" in html.path().read_text()
    packed = download("Download the file")
    assert packed.suggested_filename == "named-bug.forkmind"
    box.env["FORKMIND_DIR"] = str(box.home / "other")
    assert box.json("import", packed.path())["runs"] == 1
