"""How often blame's search names planted causes exactly, how often it names an innocent span, and its calls."""

import asyncio
import math
import statistics

from bench.common import Figure, Prose, scaled
from forkmind.blame.search import BudgetSpent, ProbeOutcome, find_causes
from forkmind.blame.spans import CutRequest
from forkmind.wire.chat import CHAT
from forkmind.wire.jsontext import dumps
from tests.support import user
from tests.support.planted import PlantedModel

NOISY = (0.9, 0.03)
KINDS = {
    "one cause, clean": {},
    "one cause, noisy": {"rates": NOISY},
    "one cause, murky": {"rates": (0.7, 0.1)},
    "one cause, fading": {"rates": NOISY, "fading": 0.7},
    "two together": {"rates": NOISY, "cause_count": 2},
    "either of two": {"rates": NOISY, "cause_count": 2, "rule": any},
    "chance": {"rates": (0.5, 0.5), "cause_count": 0},
}
TRIALS = {1000: 20, 10_000: 5}  # For each kind, by the number of spans.
RESULTS = 40
RETESTS = 8


def _request(sentences):
    """An agent's conversation, whose tool results hold the sentences in paragraphs of five."""
    paragraphs = [" ".join(sentences[start : start + 5]) for start in range(0, len(sentences), 5)]
    per_result = len(paragraphs) // RESULTS
    messages = [user("Go on.")]
    for step in range(RESULTS):
        call = {"id": f"call_{step}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        text = "\n\n".join(paragraphs[step * per_result : (step + 1) * per_result])
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    return {"model": "m", "messages": messages}


async def _search(model, cut):
    """Blame's search. The model reads each probe as it would be sent."""
    whole_size = len(dumps(cut.without([])))

    async def sample(left_out, count):
        if model.calls + count > model.budget:
            raise BudgetSpent
        model.calls += count
        body = dumps(cut.without(left_out))
        missing = {text for text in model.causes + model.prerequisites if text.encode() not in body}
        return [model.outcome(missing, share_missing=1 - len(body) / whole_size) for _ in range(count)]

    findings = await find_causes(cut.roots, sample)
    return [cause.span.text for cause in findings.causes]


async def _leave_one_out(model, cut):
    """One sample without each span. If it is the wanted behaviour, the span is blamed when nearly all retests agree."""

    def is_wanted(text):
        model.calls += 1
        return model.outcome({text}, share_missing=1 / model.size) is ProbeOutcome.WANTED

    flagged = [leaf.text for leaf in cut.leaves if is_wanted(leaf.text)]
    return [text for text in flagged if sum(is_wanted(text) for _ in range(RETESTS)) >= RETESTS - 1]


def _trials(method, cut, sentences, planted, count):
    """Returns the share of trials that were exact, the share that were wrong, and the mean number of calls."""
    exact, wrong, calls = [], [], []
    for seed in range(count):
        model = PlantedModel(seed=f"{seed} {planted.get('rates')}", sentences=sentences, **planted)
        named = set(asyncio.run(method(model, cut)))
        exact.append(named == set(model.causes))
        wrong.append(bool(named - set(model.causes)))
        calls.append(model.calls)
    return statistics.mean(exact), statistics.mean(wrong), statistics.mean(calls)


def measure():
    prose = Prose()
    mean_calls = []
    for size, trials in TRIALS.items():
        sentences = [f"Item {number} is {prose(8)}." for number in range(size)]
        cut = CutRequest(CHAT, _request(sentences))
        rows = []
        for kind, planted in KINDS.items():
            exact, wrong, calls = _trials(_search, cut, sentences, planted, scaled(trials))
            rows.append((exact, wrong, calls))
            rival = "{:.0%} exact, {:.0%} wrong, {:,.0f} calls".format(
                *_trials(_leave_one_out, cut, sentences, planted, scaled(trials))
            )
            detail = f"{exact:.0%} exact, {wrong:.0%} wrong; one at a time: {rival}"
            yield Figure(f"{size:,} spans, {kind}: calls", calls, detail)
        exact, wrong, calls = map(statistics.mean, zip(*rows, strict=True))
        mean_calls.append(calls)
        yield Figure(f"{size:,} spans: share exact", exact, at_least=0.9)
        yield Figure(f"{size:,} spans: share wrong", wrong, at_most=0.01)
    logarithmic = round(math.log(max(TRIALS)) / math.log(min(TRIALS)), 2)
    yield Figure("calls at 10,000 spans against 1,000", mean_calls[1] / mean_calls[0], at_most=logarithmic)
