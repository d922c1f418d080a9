"""ForkMind beside a bare relay, LiteLLM's proxy and the Portkey gateway. Needs wrk.

The contenders run in a network namespace that has only loopback. Without one, Portkey is skipped.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import asdict

from bench import rivals
from bench.common import SCALE, Figure, Skipped, median_ratio, peer, sandbox, scaled
from bench.load import assert_stored, load, need_wrk, opening, openings
from bench.peers import TEXT
from tests.support import ROOT
from tests.support.sandbox import CHAT
from tests.support.upstream import DONE

ROUNDS = scaled(3)
LOAD_S = scaled(5)
LATENCY_S = max(0.2, 2 * SCALE)  # For each contender in each round.
TURN_S = 0.2
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
DIRECT = "direct"
BARE = "bare relay"
OURS = "ForkMind"
PORTKEY = "Portkey"
STREAM = "first token"


def _call(connection, body, headers, stream):
    """Milliseconds to the reply's end, or to a stream's first token."""
    body += b' %d"}]}' % time.time_ns()
    started = time.perf_counter()
    connection.request("POST", CHAT, body, headers)
    reply = connection.getresponse()
    seen = b""
    while stream and TEXT.encode() not in seen:
        chunk = reply.read1()
        if not chunk:
            break
        seen += chunk
    first = time.perf_counter()
    seen += reply.read()
    ended = first if stream else time.perf_counter()
    assert reply.status // 100 == 2, (reply.status, seen)
    assert TEXT.encode() in seen, (reply.status, seen)
    assert (DONE in seen) == stream, (reply.status, seen)
    return (ended - started) * 1000


def _latencies(url, body, headers, stream, seconds):
    """One call after another. The first, which connects and waits behind any earlier load, is not counted."""
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        _call(connection, body, headers, stream)
        samples = []
        deadline = time.monotonic() + seconds
        while len(samples) < 2 or time.monotonic() < deadline:
            samples.append(_call(connection, body, headers, stream))
    return samples


def _latencies_in_turns(urls, body, headers, stream):
    """Each contender's latencies. They take short turns, so that a slow spell of the machine meets them all."""
    samples = defaultdict(list)
    for _ in range(round(LATENCY_S / TURN_S)):
        for name, url in urls.items():
            samples[name] += _latencies(url, body, headers, stream, TURN_S)
    return samples


def _against_portkey(case, samples):
    """The latency that ForkMind adds at p50, as a multiple of what Portkey adds."""
    direct = statistics.median(samples[DIRECT])
    ours = statistics.median(samples[OURS]) - direct
    portkeys = statistics.median(samples[PORTKEY]) - direct
    return Figure(f"{case}, {OURS}, p50 added against {PORTKEY}", ours / portkeys, at_most=1)


def _added(name, case, samples):
    """Figures for the latency that a contender adds to a direct call."""
    ours = statistics.quantiles(samples[name], n=100, method="inclusive")
    direct = statistics.quantiles(samples[DIRECT], n=100, method="inclusive")
    for rank in (50, 99):
        detail = f"{ours[rank - 1]:.2f} against {direct[rank - 1]:.2f}, {len(samples[name]):,} calls"
        yield Figure(f"{case}, {name}, ms added at p{rank}", ours[rank - 1] - direct[rank - 1], detail)


def _warm_up(case, urls, body, headers):
    """Returns those that answer properly. Only another gateway is excused, and only here."""
    able = {}
    for name, url in urls.items():
        try:
            _latencies(url, body, headers, case == STREAM, LATENCY_S / 2)
            able[name] = url
        except AssertionError as error:
            if name not in rivals.VERSIONS:
                raise
            yield Skipped(f"{case}, {name}", f"It answered {error}.")
    return able


def _contest(names):
    with peer("talking") as provider, peer("relay", provider) as bare, sandbox(provider) as box, ExitStack() as stack:
        urls = {DIRECT: provider, BARE: bare, OURS: box.start(installed=True).url}
        urls |= {name: stack.enter_context(rivals.rival(name, box.home, provider)) for name in names}
        headers = rivals.headers(provider)
        acknowledged = []
        for case, body in (openings() | {STREAM: opening(1, stream=True)}).items():
            rates = defaultdict(list)
            samples = defaultdict(list)
            stream = case == STREAM
            able = yield from _warm_up(case, urls, body, headers)
            contenders = [name for name in able if name != DIRECT]
            loaded = [] if stream else contenders
            for _ in range(ROUNDS):
                # Load comes first, since Portkey's Node is slow until it has compiled its hot code.
                for name in loaded:
                    rate, ids = load([urls[name]], body, LOAD_S, headers)
                    rates[name].append(rate)
                    if name == OURS:
                        acknowledged += ids
                    _latencies(urls[name], body, headers, stream, seconds=0)  # Lets its backlog end.
                for name, latencies in _latencies_in_turns(able, body, headers, stream).items():
                    samples[name] += latencies
            for name, own in rates.items():
                share = median_ratio(own, rates[BARE])
                detail = f"{statistics.median(own):,.0f} a second, from {min(own):,.0f} to {max(own):,.0f}"
                yield Figure(f"{case}, {name}, share of the bare relay", share, detail)
            for name in contenders:
                yield from _added(name, case, samples)
            if PORTKEY in contenders:
                yield _against_portkey(case, samples)
        box.stop()
        assert_stored(box, acknowledged)


def measure():
    need_wrk()
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    env = {name: value for name, value in os.environ.items() if name.startswith("BENCH_")} | {"PATH": path}
    if cache := env.get("BENCH_CACHE"):
        env["BENCH_CACHE"] = os.path.realpath(cache)
    isolated = subprocess.run(["env", *ISOLATED, "true"], env=env, capture_output=True).returncode == 0
    names = []
    for name, version in rivals.VERSIONS.items():
        if name == PORTKEY and not isolated:
            yield Skipped(name, "It listens on every interface, and `unshare --net` with `ip` does not work here.")
        elif reason := rivals.install(name):
            yield Skipped(f"{name} {version}", reason)
        else:
            names.append(name)
    command = [sys.executable, "-m", "bench.gateways", *names]
    if isolated:
        command = ISOLATED + command
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE) as contest:
        for line in contest.stdout:
            fields = json.loads(line)
            yield Skipped(**fields) if "reason" in fields else Figure(**fields)
    assert contest.returncode == 0


if __name__ == "__main__":
    for figure in _contest(sys.argv[1:]):
        print(json.dumps(asdict(figure)), flush=True)
