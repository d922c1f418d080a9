"""What a recorded call costs. Each expected figure is worked out from the provider's published rates."""

import pytest

from forkmind.errors import InputError
from tests.support import user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import DONE, completion, delta, event

MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
SONNET = "claude-sonnet-4-6"  # $3 and $15 a million tokens.
OPUS = "claude-opus-4-8"  # $5 and $25.
SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
OWN_PRICE = "[prices.larch]\ninput = 2\noutput = 10\n"


def chat(model, **usage):
    return CHAT, completion(model=model, usage={"prompt_tokens": 1000, "completion_tokens": 100, **usage})


def counts(kind=None, input_tokens=1000, output_tokens=100, **fields):
    return {"type": kind, "input_tokens": input_tokens, "output_tokens": output_tokens, **fields}


def message(model, stop_reason="end_turn", **usage):
    return MESSAGES, {"model": model, "content": [], "stop_reason": stop_reason, "usage": counts(**usage)}


def counts_with_reasoning(reasoning, total):
    details = {"reasoning_tokens": reasoning}
    return {"input_tokens": 1000, "output_tokens": 100, "output_tokens_details": details, "total_tokens": total}


def response(model, *output, **fields):
    return RESPONSES, {"model": model, "status": "completed", "output": output, "usage": counts(), **fields}


def message_stream(model, opening, closing=None):
    start = event({"type": "message_start", "message": {"model": model, "content": [], "usage": opening}})
    if closing is None:
        return MESSAGES, start
    end = event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing})
    return MESSAGES, start + end + event({"type": "message_stop"})


@pytest.fixture
def recorded(box):
    """A function that records an answer from the provider at `host`, and returns its node. Nothing is sent."""

    def record(answer, host=None, requested="asked-for"):
        path, body = answer
        if host:
            box.env["FORKMIND_OPENAI_UPSTREAM"] = f"https://{host}"
        request = {"model": requested, "input" if path == RESPONSES else "messages": [user("Go on.")]}
        with Recorder(box) as recorder:
            node_id = recorder.call(path, request, body).node_id
        return box.open().node(node_id)

    return record


PRICED = {
    "web searches": (message(SONNET, server_tool_use={"web_search_requests": 5}), 0.0545),
    "searches but not opened pages": (
        response("gpt-5", SEARCH, SEARCH, {**SEARCH, "action": {"type": "open_page"}}),
        0.02225,
    ),
    "file searches": (response("gpt-5", {"type": "file_search_call"}), 0.00475),
    "audio": (chat("gpt-audio", completion_tokens_details={"audio_tokens": 100}), 0.0089),
    "flex": (response("gpt-5", service_tier="flex"), 0.001125),
    "priority in a chat": ((CHAT, {**chat("gpt-5")[1], "service_tier": "priority"}), 0.0045),
    "fast": (message(OPUS, speed="fast"), 0.015),
    "reasoning beside the answer": (chat("gpt-5", total_tokens=2000), 0.01125),
    "reasoning beside a response": (
        response("gpt-5", usage=counts_with_reasoning(900, total=2000)),
        0.01125,
    ),
    "reasoning within a response": (response("gpt-5", usage=counts_with_reasoning(90, total=1100)), 0.00225),
    "compaction": (message(SONNET, iterations=[counts("compaction", 10_000), counts("message")]), 0.036),
    "advisor": (message(SONNET, iterations=[counts("message"), counts("advisor_message", model=OPUS)]), 0.012),
    "a model that declined partway": (
        message(SONNET, iterations=[counts("message", model=OPUS), counts("fallback_message", model=SONNET)]),
        0.012,
    ),
    "a streamed fallback": (
        message_stream(
            OPUS, counts(), counts(iterations=[counts("message", model=OPUS), counts("fallback_message", model=SONNET)])
        ),
        0.012,
    ),
    "streamed searches": (
        message_stream(SONNET, counts(output_tokens=1), counts(server_tool_use={"web_search_requests": 1})),
        0.0145,
    ),
    "a charge in an unknown unit": (chat("gpt-5", cost=70), 0.00225),
}

UNPRICED = {
    "an unlisted advisor": message(SONNET, iterations=[counts("advisor_message", model="larch")]),
    "an unlisted tier": response("gpt-4o", service_tier="flex"),
    "an unlisted speed": message(SONNET, speed="fast"),
    "an unlisted region": message(SONNET, inference_geo="moon"),
    "unlisted searches": response("gpt-audio", SEARCH),
    "unlisted audio": chat("gpt-5", completion_tokens_details={"audio_tokens": 100}),
    "a search model": chat("gpt-4o-search-preview"),
    "a generated image": response("gpt-5", {"type": "image_generation_call"}),
    "a refusal before any output": message(SONNET, stop_reason="refusal", output_tokens=0),
    "zeros for counts": chat("gpt-5", prompt_tokens=0, completion_tokens=0),
    "a stream that broke off": message_stream(SONNET, counts(output_tokens=1)),
}


@pytest.mark.parametrize(("answer", "dollars"), PRICED.values(), ids=PRICED)
def test_every_part_of_a_call_is_priced(recorded, answer, dollars):
    assert recorded(answer).meta.cost == pytest.approx(dollars)


@pytest.mark.parametrize("answer", UNPRICED.values(), ids=UNPRICED)
def test_what_cannot_be_priced_whole_is_unknown(recorded, answer):
    assert recorded(answer).meta.cost is None


@pytest.mark.parametrize(
    ("host", "usage", "dollars"),
    [
        ("openrouter.ai", {"cost": 0.5}, 0.5),
        ("openrouter.ai", {"cost": 0}, 0),
        ("openrouter.ai", {"cost": -1}, None),
        ("openrouter.ai", {"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 2}}, 0.5),
        ("openrouter.ai", {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.5),
        ("openrouter.ai", {"cost": 0.5, "is_byok": True}, None),
        ("api.x.ai", {"cost_in_usd_ticks": 5_000_000_000}, 0.5),
        ("api.perplexity.ai", {"cost": {"total_cost": 0.5}}, 0.5),
    ],
)
def test_a_stated_charge_is_the_cost(recorded, host, usage, dollars):
    assert recorded(chat("larch", **usage), host).meta.cost == dollars


def test_a_streams_stated_charge_is_the_cost(recorded):
    stream = delta("Hi", "stop") + event({"choices": [], "usage": {"cost": 0.5}}) + DONE
    assert recorded((CHAT, stream), "openrouter.ai").meta.cost == 0.5


def test_a_streamed_compaction_is_counted_once(recorded):
    compaction = counts("compaction", cache_read_input_tokens=50_000)
    closing = counts(cache_read_input_tokens=0, iterations=[compaction, counts("message")])
    node = recorded(message_stream(SONNET, counts(cache_read_input_tokens=50_000), closing))
    assert node.turn.input_tokens == 52_000
    assert node.meta.cost == pytest.approx(0.024)


def test_another_model_is_not_priced_as_the_requested_one(recorded):
    assert recorded(chat("larch"), requested="gpt-5").meta.cost is None


@pytest.mark.parametrize(
    ("configuration", "answer", "dollars"),
    [
        (OWN_PRICE, chat("larch"), 0.003),
        (OWN_PRICE, chat("larch-2031-01-01"), 0.003),
        (OWN_PRICE, chat("larch-mini"), None),
        (OWN_PRICE, response("larch", SEARCH), None),
        (OWN_PRICE + "web_searches = 5", response("larch", SEARCH), 0.008),
        (OWN_PRICE + "cache_read = 1", chat("larch", prompt_tokens_details={"cached_tokens": 1000}), 0.002),
        (OWN_PRICE + "cache_write = 4", message("larch", cache_creation_input_tokens=1000), 0.007),
        (OWN_PRICE + 'provider = "ollama"', chat("larch"), None),
        (OWN_PRICE.replace("larch", "gpt-5"), chat("gpt-5"), 0.003),
        ("[prices.larch]\ninput = 0\noutput = 0", (CHAT, completion(model="larch", usage=None)), 0),
    ],
)
def test_a_user_prices_a_model(box, recorded, configuration, answer, dollars):
    box.configure_user(configuration)
    assert recorded(answer, requested="larch").meta.cost == pytest.approx(dollars)


def test_a_projects_prices_add_to_the_users(box, recorded):
    box.configure_user(OWN_PRICE)
    box.configure_project("[prices.other]\ninput = 1\noutput = 1")
    assert recorded(chat("larch")).meta.cost == pytest.approx(0.003)


@pytest.mark.parametrize("rates", ["input = 1", "input = -1\noutput = 1", "input = inf\noutput = 1"])
def test_half_a_price_or_an_impossible_one_is_refused(box, rates):
    box.configure_project(f"[prices.larch]\n{rates}")
    with pytest.raises(InputError, match="prices"):
        box.settings()


def test_a_fork_has_the_users_price(box, upstream, recorded):
    node = recorded(chat("larch"))
    box.configure_project(OWN_PRICE)
    upstream.always(chat("larch")[1])
    [branch] = box.json("fork", node.id, "--model", "larch")["branches"]
    assert branch["cost"] == pytest.approx(0.003)
