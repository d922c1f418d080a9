"""The dashboard's core in a browser: conversations, the graph, the inspector, forks and replays."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.support import assistant, encode, need, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox
from tests.support.upstream import Answer, completion, says

PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def card(page, node_id):
    return page.locator(f'[data-node="{node_id}"]')


def test_calls_from_another_process_appear_live_and_nothing_jumps(page, box, upstream, tmp_path):
    go_on = threading.Event()

    def answer_when_told(seen):
        go_on.wait(60)
        return says("slow answer")(seen)

    page.goto(box.start().url)
    expect(page.get_by_text("forkmind run -- python agent.py")).to_be_visible()
    with Sandbox(tmp_path, upstream.url) as other, ThreadPoolExecutor(1) as pool:
        root = other.start().chat(user("first question")).id
        page.get_by_role("link", name="first question").click()
        expect(card(page, root)).to_be_in_viewport(ratio=1)
        page.wait_for_function(
            "() => !document.querySelector('.react-flow__viewport').style.transform.includes('(0px, 0px)')"
        )
        before = card(page, root).bounding_box()
        upstream.script = answer_when_told
        slow = pool.submit(other.chat, user("first question"), assistant("OK"), user("second question"))
        expect(page.locator(".card.flight")).to_contain_text("streamingsecond question")
        go_on.set()
        expect(card(page, slow.result().id)).to_contain_text("slow answer")
        assert card(page, root).bounding_box() == before

        box.stop()
        expect(page.get_by_text("Reconnecting…")).to_be_visible()
        missed = other.chat(user("first question"), assistant("OK"), user("while away")).id
        box.start("--port", box.port)
        expect(card(page, missed)).to_be_visible()


def test_search_filters_and_pages_live_in_the_url(page, box):
    with Recorder(box, "run1") as record:
        wanted = record.chat(user("oldest"), reply="🙂 the Lighthouse", model="rare").node_id
        record.chat(user("broken"), status=500)
        for number in range(35):
            record.chat(user(f"filler {number}"))
    page.goto(box.start().url)
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(30)
    page.get_by_role("button", name="Show older").click()
    expect(rows).to_have_count(37)
    page.get_by_label("State").select_option("error")
    expect(rows).to_have_text([re.compile("broken")])
    page.get_by_label("Model").fill("rare")
    page.get_by_role("link", name="Clear the search and filters").click()
    page.keyboard.press("/")
    page.keyboard.type("lighth")
    expect(page).to_have_url(re.compile(r"\?q=lighth$"))
    page.reload()
    expect(page.locator("mark")).to_have_text("Lighth")
    page.get_by_role("link", name="oldest").click()
    expect(card(page, wanted)).to_have_attribute("aria-current", "true")
    page.goto(f"{box.url}/node/nothing")
    expect(page.get_by_role("alert")).to_contain_text("forkmind log")


def test_forking_fans_out_and_compares(page, demo):
    page.goto(f"{demo.url}/node/failed-fix")
    for step in (1, 2):
        expect(card(page, demo.node(f"failed-fix~{step - 1}")["id"])).to_have_attribute("aria-current", "true")
        page.keyboard.press("k")
    expect(card(page, demo.node("failed-fix~2")["id"])).to_have_attribute("aria-current", "true")
    page.keyboard.press("f")
    page.get_by_label("Hints").fill("Check the rounding.\nHurry.")
    page.get_by_label("Parameters").fill("temperature=0")
    page.locator("dialog summary", has_text="System prompt").click()
    page.get_by_label("System prompt").fill("You fix bugs.")
    page.get_by_label("Result of read_file (message 6)").fill("the source")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".branch")).to_contain_text(["must round up", "widen it"])
    expect(page.locator(".card .chip.fork")).not_to_have_count(0)
    page.locator(".branch").first.get_by_role("link", name="Compare").click()
    expect(page.locator("ins")).to_contain_text(["0", "bugs", "the source", "Check the rounding."])
    expect(page.get_by_role("table", name="Deltas").locator(".total td").first).to_have_text(re.compile(r"−\d+"))


def test_a_replay_shows_where_it_diverged(page, demo):
    page.goto(f"{demo.url}/node/failed-fix~4?action=replay")
    page.get_by_label("Parameters").fill("no equals sign")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("name=value")
    page.get_by_label("Parameters").fill("")
    page.get_by_label("Hint").fill("Check the rounding.")
    page.get_by_role("button", name="Send").click()
    step = demo.node("failed-fix~2")["meta"]["step"]
    expect(page.get_by_role("dialog")).to_contain_text(f"Diverged at step {step}.")
    page.locator(".branch").last.get_by_role("link", name="Open").click()
    expect(page.locator(".card.lineage .chip.replay")).to_have_count(3)


def test_a_typed_key_is_sent_and_kept_in_memory_only(page, box, upstream):
    page.goto(f"{box.start().url}/node/{box.chat(user('a')).id}?action=fork")
    page.get_by_role("button", name="Edit as JSON").click()
    page.get_by_label("Request JSON").fill(encode({"model": "raw", "messages": [user("b")]}).decode())
    page.get_by_label("Key").fill("typed-canary")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".branch")).to_contain_text("OK")
    assert upstream.seen[-1].headers["authorization"] == "Bearer typed-canary"
    assert upstream.seen[-1].json["model"] == "raw"
    assert "canary" not in page.evaluate(
        "JSON.stringify([localStorage, sessionStorage, document.cookie, location.href])"
    )
    page.get_by_role("button", name="Change and send again").click()
    page.get_by_role("combobox", name="Provider").select_option("groq")
    expect(page.get_by_label("Key")).to_have_value("")


def test_recorded_text_is_never_markup_and_fetches_nothing(page, box, upstream):
    hostile = "<script>document.title='x'</script>\n\n"
    hostile += f"<img src={upstream.url}/a> ![b]({upstream.url}/b) [c](javascript:alert(1)) **bold**"
    images = [{"type": "image_url", "image_url": {"url": url}} for url in (f"{upstream.url}/c", PIXEL)]
    with Recorder(box) as record:
        record.chat(
            user([{"type": "text", "text": hostile}, *images]),
            reply=hostile,
            calls=[("1", "<b>tool</b>", {"a": hostile})],
        )
    page.goto(box.start().url)
    page.get_by_role("link", name="<script>").click()
    reply = page.locator(".message.reply")
    expect(reply).to_contain_text("<script>document.title='x'</script>")
    expect(reply.locator(".markdown strong")).to_have_text("bold")
    expect(page.get_by_text("Image not loaded")).to_have_count(3)
    assert page.locator("main img").evaluate_all("images => images.map(image => image.src)") == [PIXEL]
    assert page.locator("main script, main b, a[href^=javascript]").count() == 0
    assert upstream.seen == []


def test_the_inspector_shows_what_changed_and_copies_a_working_curl(page, box, upstream):
    long = "A reply that is long enough to be followed."
    upstream.always(Answer([encode(completion(long))]))
    box.start().chat(system("Be brief."), user("old"), assistant("dropped"), user("it's a"))
    last = box.chat(system("Be slow."), user("it's a"), assistant(long), user("$HOME b"))
    page.goto(f"{box.url}/node/{last.id}")
    expect(page.locator(".message.rewritten ins")).to_have_text("slow")
    expect(page.locator(".message.inherited")).to_have_count(2)
    expect(page.locator(".message.new")).to_contain_text("$HOME b")
    expect(page.get_by_text("2 messages dropped since the parent")).to_be_visible()
    page.get_by_role("button", name="Details").click()
    page.get_by_label("Add a tag").fill("good")
    page.keyboard.press("Enter")
    expect(card(page, last.id)).to_contain_text("good")
    page.get_by_role("button", name="JSON").click()
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    need("curl", "curl")
    subprocess.run(
        ["sh", "-c", page.evaluate("navigator.clipboard.readText()")], env={**box.env, "API_KEY": "k"}, check=True
    )
    assert upstream.seen[2].body == upstream.seen[1].body
    assert upstream.seen[2].headers["authorization"] == "Bearer k"


def test_text_that_markdown_cannot_take_is_shown_plain(page, box):
    with Recorder(box) as record:
        record.chat(user(">" * 3500 + " x"), reply="def __init__(self): a*b*c")
    page.goto(f"{box.start().url}/node/HEAD")
    expect(page.locator(".message.new pre")).to_contain_text(">>> x")
    page.get_by_label("Plain text").check()
    expect(page.locator(".message.reply")).to_contain_text("def __init__(self): a*b*c")
    page.goto(f"{box.url}/node/50%25")
    expect(page.get_by_role("alert")).to_contain_text("'50%'")


def test_a_long_stretch_folds_and_unfolds(page, box):
    with Recorder(box) as record:
        history = []
        for number in range(20):
            record.chat(*history, user(f"turn {number}"))
            history += [user(f"turn {number}"), assistant("OK")]
    page.goto(f"{box.start().url}/node/HEAD")
    page.get_by_role("button", name="Show 15 steps").click()
    expect(page.locator(".card").filter(has_text="turn 3")).to_be_visible()


def test_the_chart_shows_cost_and_lost_caching(page, box):
    with Recorder(box, "run1") as record:
        for step, cached in enumerate((0, 900, 1900, 0), 1):
            usage = {"prompt_tokens": 1000 * step, "completion_tokens": 100}
            response = completion(model="gpt-4o", usage={**usage, "prompt_tokens_details": {"cached_tokens": cached}})
            record.call("/v1/chat/completions", {"model": "gpt-4o", "messages": [user(str(step))]}, response)
    page.goto(f"{box.start().url}/runs/last")
    expect(page.get_by_role("figure").last).to_contain_text("up to $0.0110")
    heights = page.locator(".bars .series-cached").evaluate_all("bars => bars.map(bar => bar.offsetHeight)")
    assert heights[0] == 0
    assert 0 < heights[1] < heights[2]
    assert heights[3] == 0
