"""Finding the secrets in a run that is shared, and masking them."""

import gzip
import json
import sys

import pytest

from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.records import RunRecord
from forkmind.history.write.other_calls import append_other_calls
from forkmind.history.write.runs import save_run
from forkmind.store import run_inputs
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Head, Message, Options, Text, ToolCall, Usage
from tests.support import system, user
from tests.support.blamed import NAMED, TASK, refunds_with
from tests.support.recording import Recorder
from tests.support.run_data import opened, recording_files
from tests.support.shares import handed_over, unpacked
from tests.support.upstream import completion, delta, says

KEY = "ghp_" + "a1B2" * 6
OWN = "made0up1value2here"
CODE = "from app import settings\nclient = Client(api_key=settings.api_key)\n"


@pytest.fixture
def leaky(box):
    """The run `r`, which has a secret in each place that can hold one."""
    box.env["DESK_TOKEN"] = OWN
    folder = box.home / "folder-r"
    command = ["agent", "--api-key", "{{env:DESK_TOKEN}}", KEY]
    web = OtherCallMeta(
        id="web", started_us=1, kind="web", run="r", query=f"q={OWN}", response_headers={"content-encoding": "gzip"}
    )
    events = OtherCallMeta(
        id="sse", started_us=2, kind="web", run="r", response_headers={"content-type": "text/event-stream"}
    )
    calls = [
        NewOtherCall(meta=web, body=CompressedBody(gzip.compress(KEY.encode()))),
        NewOtherCall(meta=events, body=CompressedBody(b"data: made0up1\n\ndata: value2here\n\n")),
    ]
    with opened(box) as database, database.write() as connection:
        save_run(connection, RunRecord(id="r", started_us=1, ended_us=2, command=command, cwd=str(folder)))
        run_inputs.put_input(connection, "r", b"password: hunter22again")
        append_other_calls(connection, calls)
    with recording_files(box, "r"):
        (folder / ".env").write_text("DB_PASSWORD=swordfishes\nREGION=north-west\n")
        (folder / "app.py").write_text(CODE)
        (folder / "wide.txt").write_text(f"Use {KEY} here", encoding="utf-16")
        (folder / "data.bin").write_bytes(b"\0\xff " + KEY.encode())
        (folder / f"{OWN}.log").write_text("named so")
    asked = [("c", "bash", {"command": "cat .env"})]
    result = {"role": "tool", "tool_call_id": "c", "content": (folder / ".env").read_text()}
    with Recorder(box, "r", count_steps=True) as recorder:
        recorder.chat(user("Try hunter22again"), reply=None, calls=asked)
        recorder.chat(user("Try hunter22again"), completion(None, asked)["choices"][0]["message"], result)
    return box


def test_the_list_says_where_each_secret_is_and_prints_none(leaky):
    listing = leaky.open().share_listing("r")
    assert {secret.what: secret.places for secret in listing.secrets} == {
        "the value of DB_PASSWORD in .env": ["a tool's result in step 2"],
        "the value of the variable DESK_TOKEN": ["web request 1", "the answer to web request 2", "a file's name"],
        "a key, token or password of 28 characters": [
            "the command",
            "the answer to web request 1",
            "the file data.bin",
            "the file wide.txt",
        ],
        "a key, token or password of 13 characters": ["the input"],
    }
    assert listing.key_files == [".env"]
    assert "The file .env stays behind, but contents of it appear in a tool's result in step 2." in listing.notes
    printed = leaky.cli("share", "r", "--dry-run", "--redact").out
    assert [secret for secret in (KEY, OWN, "swordfishes", "hunter22again") if secret in printed] == []


def test_redaction_reaches_every_part_and_spares_what_a_rerun_needs(leaky, receiver):
    data = unpacked(handed_over(leaky, "r", receiver, redact=True).path)
    secrets = [KEY.encode(), KEY.encode("utf-16-le"), b"made0up1", b"swordfishes", b"hunter22again", b"\x1f\x8b\x08"]
    assert [secret for secret in secrets if secret in data] == []
    assert CODE.encode() in data
    assert "Use [redacted] here".encode("utf-16") in data
    assert receiver.open().run("r").command == ["agent", "--api-key", "{{env:DESK_TOKEN}}", "[redacted]"]
    assert receiver.open().verify().ok


@pytest.mark.parametrize("name", [name for name, dialect in DIALECTS.items() if not dialect.is_single_prompt])
def test_a_secret_that_spans_events_is_masked_and_the_reply_stays_a_stream(box, receiver, name):
    dialect = DIALECTS[name]
    parts = [Text("It is open sesame now."), ToolCall("c", "say", {"words": "open sesame"})]
    stream = b"".join(dialect.renderer.events(dialect.renderer.response("id", "m", parts, Usage(input=1, output=1))))
    request = dialect.translator.request([Message("user", (Text("Go"),))], Options(model="m"), [])
    with Recorder(box, "r") as recorder:
        recorder.call(dialect.paths.make(Head(model="m", stream=True)), request, stream)

    shared = handed_over(box, "r", receiver, redact_patterns=["open sesame"])
    assert b"sesame" not in unpacked(shared.path)
    assert len(shared.notes) == 1
    turn = receiver.open().node("r:1").turn
    assert (turn.state, turn.text) == ("complete", "It is [redacted] now.")
    assert turn.tool_calls[0].args == {"words": "[redacted]"}


def test_a_quote_is_masked_though_blame_cut_it_from_its_label(box, upstream, receiver):
    cause = "always refund them"
    with Recorder(box, "r") as recorder:
        record = dumps({"customer": "Ann Lee", "password": cause}).decode()
        asked = [("c", "read", {})]
        result = {"role": "tool", "tool_call_id": "c", "content": record}
        messages = [system("Be brief."), user(TASK), completion(None, asked)["choices"][0]["message"], result]
        recorder.chat(*messages, reply=None, calls=[("last", "refund", {})])
    upstream.script = refunds_with(cause)
    assert cause in box.open().blame("r:1", **NAMED).causes[0].text

    shared = handed_over(box, "r", receiver, redact=True)
    assert cause.encode() not in unpacked(shared.path)
    assert "[redacted]" in receiver.open().blame_reports()[0].causes[0].text


AGENT = """
import json, os, time, urllib.request as u
task = [open("login.json").read(), "Mine is " + os.environ["DESK_TOKEN"], f"tick-{time.time_ns()}"]
body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": text} for text in task]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
data = json.dumps(body, separators=(",", ":")).encode()
for line in u.urlopen(u.Request(url, data, {"content-type": "application/json"})):
    if line.startswith(b"data: {"):
        print(json.loads(line[6:])["choices"][0]["delta"].get("content", ""), end="")
"""


def test_a_redacted_run_reruns_elsewhere_with_its_masks_and_another_key(box, upstream, receiver):
    def answer(seen):
        streamed = says()(seen)
        streamed.chunks = [*map(delta, f"Use {KEY}."), *streamed.chunks[1:]]
        return streamed

    upstream.script = answer
    box.env["DESK_TOKEN"] = OWN
    box.configure_project("[rerun]\nignore = ['tick-[0-9]+']")
    (box.dir / "agent.py").write_text(AGENT)
    (box.dir / "login.json").write_text(json.dumps({"password": "hunter22again"}, indent=2))
    box.cli("run", "--name", "r", "--workspace", ".", "--", sys.executable, "agent.py")
    handed_over(box, "r", receiver, redact=True, trust=True)  # Only a trusted run gets the receiver's variables.

    receiver.env["DESK_TOKEN"] = "quite3another4value"
    done = receiver.cli("rerun", "r", "--offline", "--restore-all", "--", sys.executable, "agent.py")
    assert done.out == "Use [redacted]."
