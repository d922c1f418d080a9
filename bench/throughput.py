"""Calls a second with recording on, as a share of a relay that records nothing. Needs wrk."""

import statistics

from bench.common import Figure, Prose, peer, sandbox
from bench.load import assert_stored, load, need_wrk
from tests.support import assistant, encode, user

ROUNDS, SECONDS = 5, 3


def measure():
    need_wrk()
    prose, acknowledged = Prose(), []
    with peer("instant") as provider, peer("relay", provider) as bare, sandbox(provider) as box:
        box.start()
        for name, length in (("1 message", 0), ("201 messages, 200 KB", 200)):
            history = [(user, assistant)[n % 2](prose(140)) for n in range(length)]
            body, rates = encode({"model": "m", "messages": [*history, user("")]})[:-4], []
            for _ in range(ROUNDS):
                (rate, ids), (bare_rate, _) = (load([url], body, SECONDS) for url in (box.url, bare))
                rates.append((rate, bare_rate))
                acknowledged += ids
            ours, theirs = map(statistics.median, zip(*rates, strict=True))
            share = statistics.median(one / other for one, other in rates)
            yield Figure(name, share, f"{ours:,.0f} against {theirs:,.0f} a second", at_least=0.25)
        box.stop()
        assert_stored(box, acknowledged)
