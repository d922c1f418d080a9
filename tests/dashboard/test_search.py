"""A search in the browser leads to the marked text, and Markdown leaves code as it is."""

import re

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import assistant, user
from tests.support.recording import Recorder

FILLER = "A line of output.\n" * 400


def record_long_task(box):
    """Records four calls, of which the last three add `needle`: in a long result, in arguments and in a reply."""

    def called(call_id):
        call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    messages = [{"role": "system", "content": FILLER + "Mind the Straße."}]
    for number in range(20):
        messages += [user(f"Question {number}"), assistant(f"Answer {number}")]
    messages.append(user("Find it"))
    with Recorder(box, "task") as record:
        record.chat(*messages, reply=None, calls=[("one", "read", {})])
        result = f"{FILLER}<b>Needle</b>\n{FILLER}"
        messages += [called("one"), {"role": "tool", "tool_call_id": "one", "content": result}]
        record.chat(*messages, reply="Seen.")
        messages += [assistant("Seen."), user("Write")]
        record.chat(*messages, reply=FILLER, calls=[("two", "write", {"text": 'a "needle"'})])
        record.chat(*messages[:-1], user("Sum up"), reply="One **needle**.")


def test_a_search_leads_from_mark_to_mark(page, box):
    record_long_task(box)
    inspector = page.get_by_label("Inspector", exact=True)
    tally = page.locator(".tally")
    page.goto(f"{box.start().url}/?q=needle&run=tas")
    expect(page.locator("tbody tr")).to_contain_text("3 hits")
    page.get_by_role("link", name="Find it").click()
    expect(tally).to_have_text("1 of 3 hits")
    expect(inspector.locator(".result mark")).to_be_in_viewport()
    expect(inspector.locator(".result")).to_contain_text("<b>Needle</b>")
    button(page, "Next hit").click()
    expect(inspector.locator(".call mark")).to_be_in_viewport()
    page.keyboard.press("n")
    expect(tally).to_have_text("3 of 3 hits")
    expect(inspector.locator(".reply > .target > pre mark")).to_be_in_viewport()
    page.keyboard.press("N")
    expect(tally).to_have_text("2 of 3 hits")

    search = page.get_by_label("Search this conversation")
    search.fill('text: a "needle')
    expect(tally).to_have_text("1 of 1 hit")
    expect(inspector.locator("mark")).to_have_text('text": "a \\"needle')
    search.fill("strasse")
    search.press("Enter")
    expect(inspector.locator("mark")).to_have_text("Straße")
    expect(inspector.locator("mark")).to_be_in_viewport()
    search.press("Escape")
    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_contain_text("Archive")
    expect(search).to_have_value("strasse")


def test_of_several_matching_messages_the_one_that_the_hit_quotes_is_shown(page, box):
    earlier = [user("An early needle"), assistant(FILLER)]
    with Recorder(box) as record:
        record.chat(earlier[0], reply="Lost")
        node_id = record.chat(*earlier, user("A late needle"), reply="Seen.").node_id
    page.goto(f"{box.start().url}/node/{node_id}?q=needle")
    expect(page.locator(".inspector .target")).to_have_text("A late needle")


def test_a_filtered_search_opens_that_runs_attempt_and_markdown_keeps_code(page, box):
    code = "__init__.py, __name__, _x_.py, 2*3*4, src/**/a/**/b, ~/a or ~/b"
    with Recorder(box, "one") as record:
        node_id = record.chat(user("# The task"), reply=f"**Edit** _now_ {code}").node_id
    with Recorder(box, "two") as record:
        record.chat(user("# The task"), reply="Another answer")
    page.goto(f"{box.start().url}/?q=task")
    page.get_by_label("Run", exact=True).fill("med-o")
    expect(page.locator("tbody a")).to_have_attribute("href", re.compile(f"{node_id}%401"))
    page.get_by_role("link", name="The task", exact=True).click()
    expect(page.locator(".reply .markdown")).to_have_text(f"Edit now {code}")
    expect(page.locator(".reply strong")).to_have_text("Edit")
