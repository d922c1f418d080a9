"""Pinning cases and trajectories in the dashboard, and running them on the Tests page."""

import json
import re
import shutil

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import encode, user
from tests.support.upstream import Answer, completion, says

HUGE = 2**53 + 1  # A JavaScript number cannot hold it.


def pinned(box, file):
    return json.loads((box.store / file).read_text())


def pin(box, name, **assertions):
    body = {"ref": box.chat(user("a"), model="gpt-4o").id, "name": name, "assertions": assertions}
    return box.http("POST", "/api/regressions", body).json


def test_a_case_is_pinned_and_errors_keep_the_input(page, box, upstream):
    call = f'charge:{{"cents":{HUGE}}}'
    upstream.always(Answer([encode(completion("Charging now.", [("1", "charge", {"cents": HUGE})]))]))
    page.goto(f"{box.start().url}/tests")
    expect(page.get_by_text("No test is pinned yet")).to_be_visible()
    page.goto(f"{box.url}/node/{box.chat(user('pay')).id}")
    button(page, "Pin").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Calls tools")).to_have_value(call)
    typed = {"Name": "pays", "Contains": "charging\nnow", "Does not contain": "sorry", "Never calls": "refund"}
    typed |= {"Similarity": "0.5", "Judge's rubric": "Is polite", "Score needed": "0.9"}
    for label, text in typed.items():
        dialog.get_by_label(label).fill(text)
    dialog.get_by_label("No other tool call").check()
    for label, wrong, complaint, right in (
        ("Calls tools", "charge:{", "Write each call as", call),
        ("JSON schema", "[]", "not a JSON object", '{"type": "object"}'),
        ("Matches regex", "(", "regex", "^Ch"),
    ):
        dialog.get_by_label(label).fill(wrong)
        button(dialog, "Pin").click()
        expect(dialog.get_by_role("alert")).to_contain_text(complaint)
        dialog.get_by_label(label).fill(right)
    button(dialog, "Pin").click()
    expect(dialog).to_contain_text("The baseline itself fails")
    expect(page.locator("dialog:focus-within")).to_be_visible()
    wanted = pinned(box, "regressions/pays.json")["assertions"]
    assert wanted["contains"] == ["charging", "now"]
    assert wanted["notContains"] == ["sorry"]
    assert wanted["regex"] == ["^Ch"]
    assert wanted["minSimilarity"] == 0.5
    assert wanted["jsonSchema"] == {"type": "object"}
    assert wanted["judge"]["rubric"] == "Is polite"
    assert wanted["judge"]["threshold"] == 0.9
    called = [{"name": "charge", "args": {"cents": HUGE}}]
    assert wanted["tools"] == {"called": called, "notCalled": ["refund"], "exact": True}

    button(dialog, "Change and pin again").click()
    dialog.get_by_label("JSON schema").fill("")
    button(dialog, "Replace").click()
    dialog.get_by_role("link", name="Open the tests").click()
    assert pinned(box, "regressions/pays.json")["assertions"]["tools"]["called"] == called
    page.get_by_label("Skip the judge").check()
    button(page, "Run").click()
    button(page, "passed").click()
    expect(page.get_by_role("list", name="Checks")).to_contain_text("judge skipped")


def test_a_trajectory_is_pinned_from_a_chosen_step(page, demo):
    page.goto(f"{demo.url}/node/failed-fix?action=pin")
    dialog = page.get_by_role("dialog")
    button(dialog, "As a trajectory").click()
    dialog.get_by_label("Name").fill("gives-up")
    dialog.get_by_role("combobox", name="From").select_option(label="Step 3: edit_file")
    dialog.get_by_role("combobox", name="Sequence").select_option("subsequence")
    dialog.get_by_label("Ignore arguments").check()
    dialog.get_by_label("Never calls").fill("read_file")
    dialog.get_by_label("Order of tools").fill("edit_file")
    button(dialog, "Pin").click()
    expect(dialog.get_by_role("alert")).to_contain_text("before,after")
    dialog.get_by_label("Order of tools").fill("edit_file, run_tests")
    button(dialog, "Pin").click()
    dialog.get_by_role("link", name="Open the tests").click()
    row = page.get_by_role("article", name="gives-up")
    expect(row.locator(".route")).to_have_text("edit_file→run_tests→answer")
    demands = ["sequence subsequence, any arguments", "edit_file before run_tests", "never read_file"]
    expect(row.locator(".chip.wrap")).to_have_text(demands)
    button(row, "Run").click()
    expect(page.get_by_text("1 passed, 0 failed")).to_be_visible()
    expect(page.get_by_text("not run")).to_have_count(2)


def test_the_demos_tests_pass_and_a_failure_opens_beside_its_baseline(page, demo):
    page.goto(f"{demo.url}/tests")
    button(page, "Run all").click()
    expect(page.get_by_text("2 passed, 0 failed")).to_be_visible()
    expect(button(page, "Run all")).to_be_focused()
    button(page, "a hastier prompt").click()
    button(page, "Run all").click()
    expect(page.get_by_text("0 passed, 2 failed")).to_be_visible()
    row = page.get_by_role("article", name="fixes-paging")
    expect(row.locator(".fail")).to_contain_text("step 3/5")
    expect(row.get_by_role("region", name="Baseline")).to_contain_text("must round up")
    expect(row.get_by_role("region", name="Now")).to_contain_text("widen it")
    row.get_by_role("link", name="Compare with the baseline").click()
    expect(page.locator("ins")).to_contain_text(["quick", "widen"])
    button(page, "Swap sides").click()
    expect(page.locator("del")).to_contain_text(["quick", "widen"])
    expect(button(page, "Swap sides")).to_be_focused()
    page.go_back()
    page.go_back()
    expect(page.get_by_label("System prompt")).to_have_value(re.compile("Be quick"))
    row.get_by_role("link", name="Open in the graph").click()
    expect(page.get_by_role("complementary", name="Inspector")).to_contain_text("test: fixes-paging")


def test_a_clean_clone_runs_with_edits_repeats_and_a_key(page, box, upstream, tmp_path):
    upstream.script = says("The capital is Paris.")
    pin(box.start(), "capital", contains=["Paris"])
    box.stop()
    shutil.copytree(box.store / "regressions", tmp_path / "clone/.forkmind/regressions")
    box.env["FORKMIND_DIR"] = str(tmp_path / "clone/.forkmind")
    replies = iter(["The capital is Paris."] * 3 + ["The capital is Lyon."])
    usage = {"prompt_tokens": 1000, "completion_tokens": 0}
    upstream.reset(lambda seen: Answer([encode(completion(next(replies), model="gpt-4o-mini", usage=usage))]))
    page.goto(f"{box.start().url}/tests")
    typed = {"System prompt": "Guess.", "Model": "gpt-4o-mini", "Repeat": "4", "Key, kept": "typed-canary"}
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    button(page, "Run all").click()
    expect(page.get_by_text("Pass rate 75%")).to_contain_text("30% to 95%")
    expect(page.locator("header")).to_contain_text("0 passed, 1 failed · $0.000600")
    expect(page.get_by_role("region", name="Baseline")).to_contain_text("Paris")
    expect(page.get_by_role("region", name="Now")).to_contain_text("Lyon")
    assert {seen.json["model"] for seen in upstream.seen} == {"gpt-4o-mini"}
    assert {seen.json["messages"][0]["content"] for seen in upstream.seen} == {"Guess."}
    assert {seen.headers["authorization"] for seen in upstream.seen} == {"Bearer typed-canary"}
    assert "canary" not in page.evaluate("JSON.stringify([localStorage, sessionStorage, location.href])")
    page.get_by_role("link", name="Compare with the baseline").click()
    expect(page.locator("del")).to_contain_text(["Paris"])
    page.go_back()
    page.get_by_role("button", name=re.compile(r"Trial \d, passed")).first.click()
    expect(page.locator(".checks .fail")).to_have_count(0)
    page.get_by_role("combobox", name="Provider").select_option("mock")
    expect(page.get_by_label("Key, kept")).to_have_value("")


def test_one_key_does_not_go_to_two_providers(page, box, upstream):
    pin(box.start(), "first")
    other = box.http("POST", "/api/fork", {"ref": "HEAD", "edits": [{"provider": "mock", "message": "b"}]}).json
    box.http("POST", "/api/regressions", {"ref": other["branches"][0]["nodeId"], "name": "second"})
    upstream.reset()
    page.goto(f"{box.url}/tests")
    page.get_by_label("Key, kept").fill("typed-canary")
    button(page, "Run all").click()
    expect(page.get_by_role("alert")).to_contain_text("several providers")
    assert upstream.seen == []


def test_an_unreadable_file_is_named_and_removing_asks_first(page, box):
    file = box.store / pin(box.start(), "<b>a/b</b> 50%")["file"]
    broken = file.with_name("broken.json")
    broken.write_text("{")
    page.goto(f"{box.url}/tests")
    expect(page.get_by_role("region", name="Cases")).to_contain_text("broken.json is not usable")
    button(page, "Run all").click()
    expect(page.locator("header").get_by_role("status")).to_contain_text("1 passed, 0 failed, 1 unreadable")
    expect(page.get_by_role("region", name="Cases")).to_contain_text("1 file cannot be read, and will not run")
    broken.unlink()
    button(page, "Remove").click()
    button(page, "Cancel").click()
    expect(button(page, "Remove")).to_be_focused()
    expect(page.get_by_role("heading", name="<b>a/b</b> 50%")).to_be_visible()
    assert file.exists()
    button(page, "Remove").click()
    button(page.get_by_role("dialog"), "Remove").click()
    expect(page.get_by_text("No test is pinned yet")).to_be_visible()
    assert not file.exists()
