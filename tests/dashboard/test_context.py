"""A run's context in the browser: the chart, the findings, the breakdown, and what was offloaded."""

import re

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import encode
from tests.support.upstream import Answer, completion

STEPS = 24
TOOLS_NEVER_CALLED = 20
AGENT = f"""
import json, os, urllib.request

names = ["read", *(f"<b>ticket_{{number}}</b>" for number in range({TOOLS_NEVER_CALLED}))]
tools = [{{"type": "function", "function": {{"name": name, "description": "Does a thing. " * 60}}}} for name in names]
messages = [{{"role": "system", "content": "Look into incidents."}}, {{"role": "user", "content": "What failed?"}}]
for step in range({STEPS}):
    body = json.dumps({{"model": "gpt-4o", "tools": tools, "messages": messages}}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    response = urllib.request.urlopen(urllib.request.Request(url, body, {{"content-type": "application/json"}}))
    reply = json.load(response)["choices"][0]["message"]
    [call] = reply["tool_calls"]
    page = "".join(f"{{call['function']['arguments']}} line {{line}}\\n" for line in range(250))
    messages += [reply, {{"role": "tool", "tool_call_id": call["id"], "content": page}}]
"""


def read_pages_and_get_stuck(seen):
    step = sum(message["role"] == "tool" for message in seen.json["messages"]) + 1
    usage = {"prompt_tokens": len(seen.body), "completion_tokens": 10}  # So it nears the window.
    call = (f"call_{step}", "read", {"page": min(step, STEPS - 5)})
    return Answer([encode(completion("", [call], model="gpt-4o", usage=usage))])


def test_the_chart_leads_to_findings_steps_and_capsules(page, box, upstream):
    upstream.script = read_pages_and_get_stuck
    box.python(AGENT, "--name", "stuck", "--offload-at", "28000")
    server = box.start()
    findings = server.get("/api/explain?ref=run:stuck")["findings"]
    page.goto(f"{server.url}/runs/stuck")
    chart = page.get_by_role("slider", name="Context by step")
    inspector = page.get_by_label("Inspector", exact=True)

    chart.press("ArrowLeft")
    expect(chart).to_have_attribute("aria-valuetext", re.compile(rf"Step {STEPS - 1}: .* loop .*offloaded"))
    expect(page.get_by_role("region", name="Offloading")).to_contain_text("Offloading saved about $")
    expect(page.locator(".window-line")).to_have_text("window, 128,000")

    page.get_by_role("region", name="Findings").get_by_role("link", name=re.compile("^loop")).click()
    cards = page.get_by_role("region", name="Findings").get_by_role("article")
    expect(cards.get_by_role("heading")).to_have_text([finding["title"] for finding in findings])
    [loop] = [finding for finding in findings if finding["kind"] == "loop"]
    expect(cards.filter(has_text=loop["advice"])).to_be_focused()

    breakdown = page.get_by_role("region", name="Breakdown")
    breakdown.get_by_role("button", name="Tool definitions").click()
    expect(breakdown.get_by_text("never called")).to_have_count(TOOLS_NEVER_CALLED)
    expect(breakdown).to_contain_text("<b>ticket_0</b>")

    for key in ("Home", "ArrowRight", "Enter"):
        chart.press(key)
    expect(inspector).to_contain_text("Step 2 of the run")
    expect(inspector).not_to_contain_text("offloaded")

    page.go_back()
    chart.click(position={"x": chart.bounding_box()["width"] - 2, "y": 50})
    expect(inspector).to_contain_text(f"Step {STEPS} of the run")
    inspector.get_by_role("button", name="earlier message").click()
    inspector.get_by_role("link", name="offloaded to capsule").first.click()
    expect(button(page, "Verify")).to_be_visible()
