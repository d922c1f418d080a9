"""Each kind of finding, beside the innocent runs that look like it."""

import itertools
from dataclasses import dataclass
from functools import partial
from os.path import commonprefix

import pytest

from forkmind.capture.call import Labels
from forkmind.capture.recorder import sender
from forkmind.history.records import Offloaded
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import dialect_named
from forkmind.wire.limits import says_window_is_full
from forkmind.wire.neutral import Head, Message, Options, Text, Tool, ToolCall, ToolResult, Usage
from tests.support import encode, system, user
from tests.support.recording import Recorder
from tests.support.upstream import completion

MODELS = {"chat": "gpt-4o", "responses": "gpt-4o", "messages": "claude-sonnet-4-5"}
RULES = "Look into incidents with care. " * 200
READ = Tool("read", "Read a page.", {"type": "object"})


def page(number, lines=3):
    return "\n".join(f"Line {line:04} of page {number:04} says little." for line in range(lines))  # Ten tokens a line.


def idle_tools(count):
    return tuple(Tool(f"ticket_{number}", "Does one thing. " * 40, {"type": "object"}) for number in range(count))


@dataclass
class Reader:
    """An agent that reads pages, before a provider whose cache serves a request's start up to its first change."""

    recorder: Recorder
    dialect_name: str = "chat"
    prompt: str = RULES
    tools: tuple = (READ,)
    caches: bool = True
    window: int | None = None

    def __post_init__(self):
        self.history = [Message("user", (Text("Why did the deployment fail?"),))]
        self.cached_text = ""
        self._ids = itertools.count()

    def read(self, number, result=None, tool="read"):
        dialect = dialect_named(self.dialect_name)
        model = MODELS[self.dialect_name]
        messages = [Message("system", (Text(self.prompt),)), *self.history]
        request = dialect.translator.request(messages, Options(model=model, tools=self.tools), [])
        if self.caches and self.dialect_name == "messages":
            request["cache_control"] = {"type": "ephemeral"}
        text = encode([request["tools"], dialect.system(request), dialect.history(request)]).decode()
        path = dialect.paths.make(Head(model=model))
        if self.window and len(text) // 4 > self.window:
            self.recorder.call(path, request, {"error": {"code": "context_length_exceeded", "message": "No."}}, 400)
            return
        shared = commonprefix([self.cached_text, text])  # noqa: RUF071 - These are texts, not paths.
        cached = len(shared) // 4 if self.caches else 0
        self.cached_text = text
        call = ToolCall(f"call_{next(self._ids)}", tool, {"page": number})
        usage = Usage(input=len(text) // 4, output=10, cached=cached)
        self.recorder.call(path, request, dialect.renderer.response(f"reply_{call.id}", model, [call], usage))
        answer = ToolResult(call.id, (Text(page(number) if result is None else result),))
        self.history += [Message("assistant", (call,)), Message("tool", (answer,))]

    def read_pages(self, numbers, lines=3):
        for number in numbers:
            self.read(number, page(number, lines))


@pytest.fixture
def recorder(box):
    with Recorder(box, "run1", count_steps=True) as recorder:
        yield recorder


@pytest.fixture
def agent(recorder):
    return Reader(recorder)


def kinds(project):
    return [finding.kind for finding in project.explain("last").findings]


def only_finding(project):
    (finding,) = project.explain("last").findings
    return finding


def shown(finding):
    return {line.label: line.text for line in finding.evidence}


def test_a_clean_run_has_no_findings(recorder, project, dialect):
    Reader(recorder, dialect, tools=(READ, *idle_tools(5))).read_pages(range(5), lines=100)
    assert kinds(project) == []


def test_a_clock_in_the_system_prompt_is_shown_old_and_new(recorder, project, dialect):
    agent = Reader(recorder, dialect)
    for minute in range(3):
        agent.prompt = f"It is 09:0{minute}. {RULES}"
        agent.read(minute)

    finding = only_finding(project)
    assert finding.kind == "cache-break"
    assert finding.steps == [2, 3]
    assert shown(finding)["old"].startswith("It is 09:00.")
    assert shown(finding)["new"].startswith("It is 09:01.")
    assert finding.tokens == pytest.approx(2 * len(RULES) / 4, rel=0.1)


def test_a_break_costs_the_difference_between_a_miss_and_a_hit(agent, project):
    for minute in range(2):
        agent.prompt = f"It is 09:0{minute}. {RULES}"
        agent.read(minute)
    finding = only_finding(project)
    assert finding.cost == pytest.approx(finding.tokens * (2.5 - 1.25) / 1e6, rel=0.01)


def test_a_clock_breaks_the_cache_of_separate_conversations(recorder, project):
    for minute in range(3):
        recorder.chat(system(f"It is 09:0{minute}. {RULES}"), user(f"Label ticket {minute}."))
    assert only_finding(project).steps == [2, 3]


def test_tools_that_change_places_break_the_cache(agent, project):
    agent.tools = (READ, *idle_tools(1))
    for number in range(3):
        agent.read(number)
        agent.tools = agent.tools[::-1]
    assert only_finding(project).title.startswith("The list of tools changes")


def read_and_mask_old_results(agent):
    for number in range(7):
        if number >= 3:
            index = 2 * (number - 2)
            call_id = agent.history[index].parts[0].call_id
            agent.history[index] = Message("tool", (ToolResult(call_id, (Text("[removed]"),)),))
        agent.read(number, page(number, 150))


def test_masking_at_every_step_breaks_the_cache(agent, project):
    read_and_mask_old_results(agent)
    assert shown(only_finding(project))["new"] == "read: [removed]"


def test_batches_of_offloading_are_no_cache_break(agent, project, monkeypatch):
    batch = Offloaded(items=1, new_items=1, capsules=["0" * 12], tokens=1500, tokens_before=6000)
    monkeypatch.setattr("tests.support.recording.Labels", partial(Labels, offloaded=batch))
    read_and_mask_old_results(agent)
    assert kinds(project) == []


def test_a_handoff_is_no_cache_break(agent, project):
    agent.read_pages(range(3), lines=100)
    agent.prompt = "You are the billing specialist. " * 100
    agent.tools = (*idle_tools(1), READ)
    agent.read_pages(range(3, 5))
    assert kinds(project) == []


def test_a_clock_in_the_newest_message_is_no_cache_break(agent, project):
    for minute in range(4):
        agent.history.append(Message("user", (Text(f"It is 09:0{minute}."),)))
        agent.read(minute, page(minute, 200))
        del agent.history[-3]
    assert kinds(project) == []


def test_a_change_that_the_provider_still_served_is_no_cache_break(recorder, project):
    usage = {"prompt_tokens": 1560, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 1536}}
    for number in range(3):
        request = {"model": "m", "messages": [system(f"Request {number}. {RULES}"), user("Go.")]}
        recorder.call(CHAT.paths.make(Head()), request, completion(usage=usage))
    assert kinds(project) == []


@pytest.mark.parametrize(("dialect_name", "remedy"), [("messages", "Add `cache_control`"), ("chat", "gateway")])
def test_a_stable_prefix_that_is_never_cached(recorder, project, dialect_name, remedy):
    Reader(recorder, dialect_name, caches=False).read_pages(range(3))
    finding = only_finding(project)
    assert finding.title == "A stable prefix was not cached at 2 steps"
    assert remedy in finding.advice


def test_a_prefix_too_short_to_cache_is_no_finding(recorder, project):
    Reader(recorder, "messages", prompt="Be brief.", caches=False).read_pages(range(4))
    assert kinds(project) == []


@pytest.mark.parametrize(("expires", "titles"), [(True, ["The cache had expired after 1 pause"]), (False, [])])
def test_a_pause_counts_only_if_the_cache_missed(agent, project, monkeypatch, expires, titles):
    agent.read_pages(range(2))
    now_us = sender.now_us
    monkeypatch.setattr(sender, "now_us", lambda: now_us() + 20 * 60 * 10**6)
    if expires:
        agent.cached_text = ""
    agent.read_pages(range(2, 4))
    assert [finding.title for finding in project.explain("last").findings] == titles


def test_unused_tools_are_named(agent, project):
    agent.tools = (READ, *idle_tools(20))
    agent.read_pages(range(3))
    finding = only_finding(project)
    assert finding.title.startswith("20 of 21 tools went unused")
    assert "ticket_" in shown(finding)["largest first"]


@pytest.mark.parametrize(
    ("pages", "steps"),
    [
        ([1, 2, 2, 2, 3], [2, 3, 4]),
        ([1, 2, 1, 2, 1, 2, 3], [1, 2, 3, 4, 5, 6]),
        ([1, 1, 2], None),
        ([1, 2, 1, 3, 1, 4, 1, 5], None),  # As when the tests are run after each edit.
    ],
)
def test_a_loop_is_a_repeat_with_nothing_new_between(agent, project, pages, steps):
    agent.read_pages(pages)
    assert [finding.steps for finding in project.explain("last").findings] == ([steps] if steps else [])


def test_tools_that_take_turns_are_one_loop(agent, project):
    for tool in ["read", "think"] * 4:
        agent.read(1, tool=tool)
    assert only_finding(project).steps == [1, 2, 3, 4, 5, 6, 7]


def test_the_same_error_is_a_loop_despite_other_calls_between(agent, project):
    for attempt in range(3):
        agent.read(1, "Error: the amount does not add up")
        agent.read(attempt, "", tool="think")
    assert only_finding(project).steps == [1, 3, 5]


def test_polling_that_shows_progress_is_no_loop(agent, project):
    for percent in range(5):
        agent.read(1, f"{percent}% done")
    assert kinds(project) == []


def test_a_bulky_result_is_counted_in_every_call_that_carried_it(agent, project):
    agent.read(1, page(1, 1000))
    agent.read_pages([2, 3])
    finding = only_finding(project)
    assert finding.kind == "bulky-result"
    assert finding.steps == [2]
    assert finding.tokens == pytest.approx(2 * len(page(1, 1000)) / 4, rel=0.1)


def test_only_the_spare_copy_of_a_duplicate_is_waste(agent, project):
    agent.read_pages([1, 2, 1, 3], lines=200)
    finding = only_finding(project)
    assert finding.kind == "duplicate"
    assert finding.steps == [2, 4]
    assert finding.tokens == pytest.approx(len(page(1, 200)) / 4, rel=0.1)


def test_the_results_of_a_loop_are_not_also_duplicates(agent, project):
    agent.read_pages([1, 1, 1, 1], lines=200)
    assert kinds(project) == ["loop"]


def test_retries_are_failures_sent_again_and_not_samples(recorder, project):
    for status in (429, 429, 200, 200):
        recorder.chat(user("Hello"), reply="Slow down.", status=status)
    finding = only_finding(project)
    assert finding.steps == [1, 2]
    assert "Slow down." in shown(finding)["2 times"]
    assert "rate limit" in finding.advice


@pytest.mark.parametrize(("output_tokens", "expected"), [(50, ["truncated"]), (1, [])])
def test_a_reply_at_the_output_limit_is_truncated(recorder, project, output_tokens, expected):
    response = completion("It was the", usage={"prompt_tokens": 9, "completion_tokens": output_tokens})
    response["choices"][0]["finish_reason"] = "length"
    recorder.call(CHAT.paths.make(Head()), {"model": "m", "messages": [user("Tell all.")]}, response)
    assert kinds(project) == expected


def test_a_full_window_says_what_offloading_would_have_saved(agent, project):
    agent.window = 25_000
    agent.prompt = "Be brief."
    agent.read_pages(range(27), lines=100)
    (finding,) = [finding for finding in project.explain("last").findings if finding.kind == "window"]
    assert finding.title.startswith("The model's window was full")
    assert finding.tokens > 0
    assert "--offload-at" in finding.advice


def test_a_window_that_one_message_nearly_fills_is_not_helped_by_offloading(recorder, project):
    response = completion(usage={"prompt_tokens": 120_000, "completion_tokens": 5}, model="gpt-4o")
    recorder.call(CHAT.paths.make(Head()), {"model": "gpt-4o", "messages": [user(RULES)]}, response)
    finding = only_finding(project)
    assert "94%" in finding.title
    assert "would not have helped" in shown(finding)["offloading"]


def test_a_window_that_the_user_has_set_counts(recorder, box):
    response = completion(usage={"prompt_tokens": 7000, "completion_tokens": 5}, model="local")
    recorder.call(CHAT.paths.make(Head()), {"model": "local", "messages": [user(RULES)]}, response)
    (box.settings().store_dir / "config.toml").write_text("[chat.context_tokens]\nlocal = 8000\n")
    assert "88%" in only_finding(box.open()).title


@pytest.mark.parametrize(
    ("message", "is_full"),
    [
        ("This model's maximum context length is 128000 tokens.", True),
        ("prompt is too long: 210000 tokens > 200000 maximum", True),
        ("Your input exceeds the context window of this model.", True),
        ("the request exceeds the available context size", True),
        ("Invalid 'tools[0].function.name': string too long.", False),
        ("Rate limit reached for tokens per minute.", False),
    ],
)
def test_a_full_window_is_told_from_other_errors(message, is_full):
    assert says_window_is_full(message) is is_full


def test_findings_come_dearest_first(agent, project):
    agent.tools = (READ, *idle_tools(20))
    for minute in range(5):
        agent.prompt = f"It is 09:0{minute}. {RULES}"
        agent.read(1)
    costs = [finding.cost for finding in project.explain("last").findings]
    assert len(costs) == 3
    assert costs == sorted(costs, reverse=True)
