"""Calls a second with recording on, as a share of a relay that records nothing. Needs wrk."""

import re
import shutil
import statistics
import subprocess
import sys
import time

from bench.common import Figure, Prose, peer, sandbox
from tests.support import assistant, encode, user
from tests.support.sandbox import CHAT

ROUNDS = 5
SCRIPT = """
local opening, sent = io.open("opening.json"):read("*a"), 0
function init(args) salt = args[1] end
function request()
  sent = sent + 1
  return wrk.format("POST", nil, nil, opening .. salt .. " " .. sent .. '"}]}')
end
"""


def _rate(folder, url):
    command = ["wrk", "-t1", "-c16", "-d3s", "-s", "script.lua", url + CHAT, "--", str(time.time_ns())]
    report = subprocess.check_output(command, cwd=folder, text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec: +(\S+)", report)[1])


def measure():
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. Install it with your package manager.")
    prose = Prose()
    with peer("instant") as provider, peer("relay", provider) as bare, sandbox(provider) as box:
        (box.dir / "script.lua").write_text(SCRIPT)
        box.start()
        for name, length in (("1 message", 0), ("201 messages, 200 KB", 200)):
            history = [(user, assistant)[n % 2](prose(140)) for n in range(length)]
            (box.dir / "opening.json").write_bytes(encode({"model": "m", "messages": [*history, user("")]})[:-4])
            rates = [(_rate(box.dir, box.url), _rate(box.dir, bare)) for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*rates, strict=True))
            share = statistics.median(one / other for one, other in rates)
            yield Figure(name, share, f"{ours:,.0f} against {theirs:,.0f} a second", at_least=0.25)
        assert box.get("/health")["ok"]
