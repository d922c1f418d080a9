"""Recordings of requests whose bodies hold a credential."""

import json

from tests.pytest_plugin.support import recordings, run_pytest
from tests.support import encode
from tests.support.upstream import Answer, event

TOKEN = "made0up1token2for3desk"
SUITE = """
import json, os, urllib.request
import pytest

pytestmark = pytest.mark.forkmind

def ask(token, stream=False):
    tool = {"type": "mcp", "server_url": f"https://desk.example/{token}/{os.getenv('PAGE', 'mcp')}"}
    tool |= {"authorization": token, "headers": {"X-Desk": token} if token else None}
    body = json.dumps({"model": "m", "input": "Hi", "tools": [tool], "stream": stream}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/responses"
    urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})).read()

def test_optional():
    ask(os.getenv("DESK") if os.getenv("DESK") != "none" else None)

def test_required():
    ask(os.environ["DESK"], stream=True)
"""


def repeats_tools(seen):
    response = {"object": "response", "status": "completed", "output": [], "tools": seen.json["tools"]}
    if not seen.json["stream"]:
        return Answer([encode(response)])
    events = [event({"type": f"response.{name}", "response": response}) for name in ("created", "completed")]
    return Answer(events, 200, {"content-type": "text/event-stream"})


def test_a_recording_holds_no_token_and_matches_any(box, upstream):
    upstream.script = repeats_tools
    (box.dir / "test_desk.py").write_text(SUITE)
    run_pytest(box, "--forkmind-record", DESK=TOKEN)
    assert upstream.seen[0].json["tools"][0]["authorization"] == TOKEN
    assert TOKEN.encode() not in b"".join(recordings(box).values())

    run_pytest(box)
    run_pytest(box, DESK="none")
    missed = run_pytest(box, "--tb=line", code=1, DESK="another0made1up2token", PAGE="other")
    assert "server_url" in missed.out
    assert "another0made1up2token" not in missed.out

    for path in box.dir.glob("recordings/*/*"):  # As they were written before tokens were masked.
        recording = json.loads(path.read_text().replace("‹credential›", TOKEN))
        del recording["variables"]
        path.write_text(json.dumps(recording))
    run_pytest(box, DESK="new")
