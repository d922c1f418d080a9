"""Calls a second with recording on, as a share of a relay that records nothing. Needs wrk."""

import statistics

from bench.common import Figure, Prose, median_ratio, peer, sandbox
from bench.load import assert_stored, load, need_wrk
from tests.support import assistant, encode, user

ROUNDS = 5
SECONDS = 3


def measure():
    need_wrk()
    prose = Prose()
    acknowledged = []
    with peer("instant") as provider, peer("relay", provider) as bare, sandbox(provider) as box:
        box.start(installed=True)
        for name, length in (("1 message", 0), ("201 messages, 200 KB", 200)):
            history = [(user, assistant)[n % 2](prose(140)) for n in range(length)]
            # Cut off inside the last message, which the load ends differently for each call.
            body = encode({"model": "m", "messages": [*history, user("")]})[:-4]
            rates = []
            bare_rates = []
            for _ in range(ROUNDS):
                rate, ids = load([box.url], body, SECONDS)
                bare_rate, _ = load([bare], body, SECONDS)
                rates.append(rate)
                bare_rates.append(bare_rate)
                acknowledged += ids
            detail = f"{statistics.median(rates):,.0f} against {statistics.median(bare_rates):,.0f} a second"
            yield Figure(name, median_ratio(rates, bare_rates), detail, at_least=0.25)
        box.stop()
        assert_stored(box, acknowledged)
