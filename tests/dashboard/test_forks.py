"""The fork and replay dialogs, on a store that has been worked in."""

import queue

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import encode, user
from tests.support.lived_in import live_in
from tests.support.upstream import Answer, completion, says

SEED = 2**63 - 25


def test_a_fork_keeps_its_text_and_its_outcome_and_a_replay_its_attempt(page, box, upstream):
    lived = live_in(box, upstream)
    url = box.start().url
    dialog = page.get_by_role("dialog")
    inspector = page.get_by_role("complementary", name="Inspector")
    branches = page.locator(".branch")

    # The form opens at what the step added, and keeps what is typed.
    page.goto(f"{url}/node/answer?action=fork")
    dialog.get_by_label("Result of atlas (message 3)").fill("Lyon")
    expect(dialog.get_by_label("System prompt")).to_have_count(0)
    button(dialog, "Close").click()
    button(inspector, "Fork").click()
    dialog.get_by_label("Samples").fill("2")
    page.keyboard.press("Escape")
    button(inspector, "Fork").click()
    page.reload()
    expect(dialog.get_by_label("Result of atlas")).to_have_value("Lyon")

    # Each sample opens its own attempt, and Back leads to them all.
    samples = iter(["One sample.", "Another sample."])
    upstream.script = lambda seen: says(next(samples))(seen)
    button(dialog, "Send").click()
    expect(button(dialog, "Change and send again")).to_be_visible()
    for text in ("One sample.", "Another sample."):
        branches.filter(has_text=text).get_by_role("link", name="Open").click()
        expect(dialog).to_have_count(0)
        expect(inspector).to_contain_text(text)
        page.go_back()

    # A branch that has ended shows while another hangs, and stays when that one is cancelled.
    hang_ups = queue.Queue()

    def hang_if_slow(seen):
        if b"Slow" in seen.body:
            hang_ups.put("arrived")
            hang_ups.put(seen.wait_for_hang_up())
        return says("Quick answer.")(seen)

    upstream.script = hang_if_slow
    button(dialog, "Change and send again").click()
    dialog.get_by_label("Samples").fill("1")
    dialog.get_by_text("Replace, patch or change the tools").click()
    dialog.get_by_label("Text to replace").fill("Nowhere to be found")
    button(dialog, "Send").click()
    expect(dialog).to_contain_text("matches nothing")
    dialog.get_by_label("Text to replace").fill("")
    dialog.get_by_label("Hints").fill("Slow\nQuick")
    button(dialog, "Send").click()
    expect(branches).to_contain_text(["waiting", "Quick answer."])
    assert hang_ups.get(timeout=20) == "arrived"
    page.keyboard.press("Escape")
    button(inspector, "Fork").click()
    button(dialog, "Cancel").click()
    expect(branches).to_contain_text(["stopped", "Quick answer."])
    assert hang_ups.get(timeout=30) is True

    # A replay starts from the attempt that is shown, and gives the run's step numbers.
    upstream.always(completion("Hm.", [("call_shrug", "shrug", {})]))
    page.goto(f"{url}/node/{lived.closing}@1?action=replay")
    button(dialog, "Send").click()
    expect(dialog).to_contain_text("Diverged at step 2.")
    compare = branches.get_by_role("link", name="Compare")
    expect(compare).to_have_attribute("href", f"/compare?a={lived.closing}%401&b={lived.closing}%407")


def test_numbers_keep_their_digits_and_a_refused_parameter_can_be_left_out(page, box, upstream):
    url = box.start().url
    node_id = box.chat(user("a"), seed=SEED, temperature=1.0).id
    dialog = page.get_by_role("dialog")
    page.goto(f"{url}/node/{node_id}?tab=details&action=fork")
    expect(page.locator(".inspector dl").last).to_contain_text(str(SEED))

    upstream.always(Answer([encode({"error": {"message": "Not here.", "param": "temperature"}})], status=400))
    button(dialog, "Edit as JSON").click()
    expect(dialog.get_by_label("Request JSON")).to_be_visible()
    button(dialog, "Send").click()
    dialog.get_by_role("link", name="Open").click()
    assert upstream.seen[-1].json["seed"] == SEED
    assert b'"temperature":1.0' in upstream.seen[-1].body
    expect(page.locator(".inspector header .status")).to_have_text("error")

    page.go_back()
    upstream.reset()
    button(dialog, "Leave out temperature").click()
    dialog.get_by_label("Parameters").fill(f"seed={SEED + 2}")
    button(dialog, "Send").click()
    expect(page.locator(".branch")).to_contain_text("OK")
    assert upstream.seen[-1].json["seed"] == SEED + 2
    assert "temperature" not in upstream.seen[-1].json
