"""Load from wrk in which every reply is checked, and the check that every acknowledged call was stored."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from bench.common import Prose
from bench.peers import TEXT
from forkmind.store.database import Database
from forkmind.store.schema import attempts, nodes
from tests.support import assistant, encode, user
from tests.support.sandbox import CHAT

CONNECTIONS = 16
SCRIPT = """
local opening, sent = io.open("opening.json"):read("*a"), 0
function init(args) salt, text, ids, wrong = args[1], args[2], io.open("ids", "w"), io.open("wrong", "w") end
function request()
  sent = sent + 1
  return wrk.format("POST", nil, nil, opening .. salt .. " " .. sent .. '"}]}')
end
function response(status, headers, body)
  if status < 200 or status > 299 or not body:find(text, 1, true) then
    wrong:write(status, " ", body, "\\n")
  end
  ids:write(headers["x-forkmind-node-id"] or "none", "\\n")
end
function done(summary)
  io.open("summary.json", "w"):write(string.format("[%d, %d]", summary.requests, summary.duration))
end
"""


def need_wrk():
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. Install it with your package manager.")


def opening(length, **fields):
    """A request of 1 KB messages, cut off inside the last so that each call can end it differently."""
    prose = Prose()
    messages = [(user, assistant)[n % 2](prose(140)) for n in range(length)]
    return encode({"model": "m", **fields, "messages": messages})[:-4]


def openings():
    return {"1 KB": opening(1), "200 KB": opening(201)}


def _wrk(url, body, seconds, connections, headers):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "script.lua").write_text(SCRIPT)
        (folder / "opening.json").write_bytes(body)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", "-sscript.lua"]
        flags += [f"-H{header}: {value}" for header, value in headers.items()]
        command = [shutil.which("wrk"), *flags, url + CHAT, "--", f" {url} {time.time_ns()}", TEXT]
        report = subprocess.check_output(command, cwd=folder, env={}, text=True)
        wrong = (folder / "wrong").read_text()
        ids = (folder / "ids").read_text().split()
        calls, microseconds = json.loads((folder / "summary.json").read_text())
    assert not wrong, report + wrong[:1000]
    assert "Socket errors" not in report, report
    assert len(ids) == calls, report
    return calls / microseconds * 1e6, ids


def load(urls, body, seconds, headers=None):
    """Shares the connections among the servers. Returns calls a second, and the node id of each reply."""
    with ThreadPoolExecutor(len(urls)) as pool:
        results = list(pool.map(lambda url: _wrk(url, body, seconds, CONNECTIONS // len(urls), headers or {}), urls))
    return sum(rate for rate, _ in results), [node_id for _, ids in results for node_id in ids]


def assert_stored(box, ids):
    """Each id must be a node of its own with a complete attempt."""
    settings = box.settings()
    complete = select(nodes.c.id).where(nodes.c.seq == attempts.c.node_seq, attempts.c.state == "complete")
    with closing(Database(settings.store_dir, settings.database_url)) as database, database.read() as connection:
        missing = set(ids) - set(connection.scalars(complete))
    assert not missing, f"{len(missing)} of {len(ids)} acknowledged calls are not stored, such as {min(missing)}"
    assert ids
    assert len(set(ids)) == len(ids)
