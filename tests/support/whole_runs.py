"""A recorded agent that edits files and reads its input, for the tests of how a whole run is shown."""

import gzip
import sys
from contextlib import closing

from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.write.other_calls import append_other_calls
from forkmind.store.database import Database
from forkmind.store.packing import CompressedBody

MARKUP = "<img src=x onerror=alert(1)>"
ODD_NAME = f"{MARKUP} [red]\x1b[2J\n.txt"

# What it writes depends on its input, and what it asks does not. So its runs share their nodes.
AGENT = f"""
import json, os, pathlib, sys, urllib.request
messages = []
def ask(text):
    messages.append({{"role": "user", "content": text}})
    body = json.dumps({{"model": "m", "messages": messages}}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(urllib.request.Request(url, body, {{"content-type": "application/json"}}))
    messages.append(json.load(reply)["choices"][0]["message"])
operator = sys.stdin.read().split()[0]
os.remove("notes/old.txt")
ask("Fix add().")
pathlib.Path("calc.py").write_text(f"def add(a, b):\\n    return a {{operator}} b\\n")
ask("Tidy up. " + os.environ.get("OBSERVATION", ""))
pathlib.Path("logo.png").write_bytes(b"\\x89PNG\\0")
pathlib.Path({ODD_NAME!r}).write_text({MARKUP!r} + "\\x1b[2J\\n")
ask("Sum up.")
"""


def reset_files(box):
    """Put the project's files as they were before the agent ran."""
    for name in ("logo.png", ODD_NAME):
        (box.dir / name).unlink(missing_ok=True)
    (box.dir / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (box.dir / "notes").mkdir(exist_ok=True)
    (box.dir / "notes/old.txt").write_text("Out of date.\n")


def record_agent(box, name, piped):
    reset_files(box)
    box.cli("run", "--name", name, "--workspace", ".", "--", sys.executable, "-c", AGENT, stdin=piped)


def add_other_calls(box, run):
    """Give a run an embedding before its first step, and a web request and an MCP call after its second."""
    run_id = box.open().run(run).id
    embedding = {"kind": "provider", "method": "POST", "upstream": "https://llm.example", "path": "/v1/embeddings"}
    page = {"kind": "web", "method": "GET", "upstream": "https://docs.example", "path": "/add", "query": "v=2"}
    tool = {"kind": "mcp", "method": "tools/call", "upstream": "notes", "path": "save"}
    calls = [
        (embedding | {"model": "embed", "input_tokens": 4, "status": 200}, b'{"input":"add"}', b"0.5," * 30_000),
        (
            page | {"after_step": 2, "status": 404, "response_headers": {"content-encoding": "gzip"}},
            b"",
            gzip.compress(MARKUP.encode()),
        ),
        (tool | {"after_step": 2, "status": 200, "served_from": "earlier"}, b'{"name":"save"}', b"\0"),
    ]
    new_calls = [
        NewOtherCall(
            meta=OtherCallMeta(id=f"call{number}", started_us=number, run=run_id, **fields),
            request=request,
            body=CompressedBody(response),
        )
        for number, (fields, request, response) in enumerate(calls)
    ]
    with closing(Database(box.store)) as database, database.write() as connection:
        append_other_calls(connection, new_calls)
