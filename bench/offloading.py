"""An agent's input price with a prefix cache, and its largest request: plain, masked at every step, and offloaded.

The requests go through the planner that the proxy uses. Nothing is sent or stored, so the figures do not vary.
"""

import random
from itertools import accumulate

from bench.common import Figure, Prose
from forkmind.offload.batches import WINDOW_SHARE, Policy, Simulation
from forkmind.offload.items import NEWEST_RESULTS
from forkmind.wire.chat import CHAT
from forkmind.wire.jsontext import dumps
from tests.support import system, user

LENGTHS = (40, 100, 300)
MEAN_RESULT_TOKENS = {"small": 500, "large": 1500}
WINDOW = 200_000
THRESHOLDS = {"offload": int(WINDOW * WINDOW_SHARE), "offload at 50,000": 50_000}
CACHE_READ, CACHE_WRITE = 0.1, 1.25  # As shares of the price of an input token.
BYTES_PER_TOKEN = 4
OPENING_TOKENS = 5000
SAID_TOKENS = 100
TARGETS = {("large", 300): 0.65}


def _requests(mean_result_tokens):
    """Each step's messages. Results have log-normal sizes, so most are small and a few are very large."""
    text = Prose()(100_000)
    rng = random.Random(1)

    def words(tokens):
        start = rng.randrange(len(text) // 2)
        return text[start : start + round(tokens * BYTES_PER_TOKEN)]

    messages = [system(words(OPENING_TOKENS)), user("Find out why the deployment failed.")]
    requests = []
    for step in range(max(LENGTHS)):
        requests.append(list(messages))
        call = {"id": f"call_{step}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        result = words(mean_result_tokens * rng.lognormvariate(-0.5, 1))
        messages.append({"role": "assistant", "content": words(SAID_TOKENS), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return requests


def _masked(messages):
    """The usual remedy: every result but the newest is replaced by a few words, at every step."""
    results = [message for message in messages if message["role"] == "tool"]
    old_ids = {result["tool_call_id"] for result in results[:-NEWEST_RESULTS]}
    return [
        {**message, "content": "[output omitted]"} if message.get("tool_call_id") in old_ids else message
        for message in messages
    ]


def _offloaded(requests, at_tokens):
    simulation = Simulation(Policy(at_tokens=at_tokens, window=WINDOW))
    for messages in requests:
        yield simulation.send(CHAT, {"model": "m", "messages": messages}).request["messages"]


def _prices_and_peaks(requests):
    """The price so far and the largest request so far, after each step. The cache holds whole messages."""
    prices, sizes, previous = [], [], []
    for messages in requests:
        encoded = [dumps(message) for message in messages]
        cached = 0
        for old, new in zip(previous, encoded, strict=False):
            if old != new:
                break
            cached += len(new)
        size = sum(map(len, encoded))
        prices.append(cached * CACHE_READ + (size - cached) * CACHE_WRITE)
        sizes.append(size // BYTES_PER_TOKEN)
        previous = encoded
    return list(accumulate(prices)), list(accumulate(sizes, max))


def measure():
    for profile, mean_result_tokens in MEAN_RESULT_TOKENS.items():
        requests = _requests(mean_result_tokens)
        methods = {"plain": _prices_and_peaks(requests), "masked": _prices_and_peaks(map(_masked, requests))}
        for name, at_tokens in THRESHOLDS.items():
            methods[name] = _prices_and_peaks(_offloaded(requests, at_tokens))
        plain_prices, _ = methods["plain"]
        for steps in LENGTHS:
            for name, (prices, peaks) in methods.items():
                yield Figure(
                    f"{profile} results, {steps} steps, {name}",
                    prices[steps - 1] / plain_prices[steps - 1],
                    f"of the plain price; peak {peaks[steps - 1]:,} tokens",
                    at_most=TARGETS.get((profile, steps)) if name in THRESHOLDS else None,
                )
