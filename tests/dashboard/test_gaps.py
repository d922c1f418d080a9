"""A reconstructed call in the browser: its mark, and the fields that fill its gaps."""

import json

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import eventually

TOOLS = '[{"name": "delete", "inputSchema": {"type": "object"}}]'


def test_an_import_is_marked_and_its_gaps_can_be_filled(page, box, upstream):
    messages = [{"role": "user", "content": "The disk is full."}, {"role": "assistant", "content": "Wipe the logs."}]
    box.cli("import", stdin=json.dumps(messages).encode())
    page.goto(f"{box.start().url}/runs/conversation")
    expect(page.get_by_role("note")).to_contain_text("Reconstructed from plain, without the system prompt, the tools")
    expect(page.locator("header.bar")).not_to_contain_text("exit 0")
    page.get_by_role("link", name="Step 1", exact=True).click()

    button(page, "Fork").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Tools that it had").fill("[")
    button(dialog, "Send").click()
    expect(dialog).to_contain_text("not a JSON list of tools")
    dialog.get_by_label("Tools that it had").fill(TOOLS)
    button(dialog, "Send").click()
    expect(button(dialog, "Change and send again")).to_be_visible()
    assert upstream.seen[0].json["tools"][0]["function"]["name"] == "delete"

    page.keyboard.press("Escape")
    page.get_by_role("button", name="Why").first.click()
    panel = page.get_by_role("region", name="Why?")
    panel.get_by_label("Said").fill("Wipe")
    panel.get_by_label("System prompt that it had").fill("Old logs are worthless.")
    panel.get_by_label("Tools that it had").fill(TOOLS)
    panel.get_by_label("Model that answered").fill("given")
    expect(panel.get_by_label("Estimate")).to_contain_text("They go to given")
    button(panel, "Find the cause").click()
    expect(panel.get_by_label("Said")).to_have_count(0)
    eventually(lambda: len(upstream.seen) > 1)
    assert upstream.seen[1].json["messages"][0]["content"] == "Old logs are worthless."
    assert upstream.seen[1].json["tools"][0]["function"]["name"] == "delete"
