"""The masks for Claude Code and Codex apply to those clients' own text, and to nobody else's."""

from types import SimpleNamespace

import pytest

from forkmind.timetravel.matching import Masks, Matcher
from forkmind.wire.dialects import DIALECTS
from tests.support import encode, system, user

CLAUDE_CODE = {"system": [{"type": "text", "text": "x-anthropic-billing-header: cc_version=2;"}]}
CODEX = {"client_metadata": {"x-codex-window-id": "w"}}

# Each text has # where a digit differs between two runs.
UUID = "########-1111-2222-3333-444444444444"
SUBAGENT = "Done.\nagentId: a#123456789abcdef (to: 'a#123456789abcdef')\n<usage>tool_uses: 1\nduration_ms: #</usage>"
TRANSCRIPT = f"For details, read the full transcript at: /h/.claude/projects/-p/{UUID}.jsonl"
REMINDER = "<system-reminder>\nToday's date is 2020-01-0#.\n</system-reminder>\n"
CHUNK = "Chunk ID: ab#\nWall time: 0.# seconds\nProcess exited with code 0\nOutput:\n"
SHELL = "Exit code: 0\nWall time: 0.# seconds\nOutput:\n"
ENVIRONMENT = "<environment_context>\n<cwd>/p#</cwd>\n<current_date>2020-01-0#</current_date>\n</environment_context>"


def claude_result(tool, text):
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": tool, "input": {}}]}
    return [call, user([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": text}]}])]


def codex_result(tool, output):
    call = {"type": "function_call", "call_id": "c", "name": tool, "arguments": "{}"}
    return [call, {"type": "function_call_output", "call_id": "c", "output": output}]


def runs_match(dialect_name, fields, history):
    dialect = DIALECTS[dialect_name]
    body = encode({**fields, dialect.history_field: history})
    envelope = SimpleNamespace(path="/", query="", headers={})
    matcher = Matcher(Masks(), [])
    old, new = (matcher.fingerprint(dialect, body.replace(b"#", digit), envelope) for digit in (b"1", b"2"))
    return old.key == new.key


OWN_TEXT = [
    ("messages", claude_result("Agent", SUBAGENT)),
    ("messages", [user(TRANSCRIPT)]),
    ("messages", [user(REMINDER + "Hello.")]),
    ("messages", [system(" - Primary working directory: /p#")]),
    ("responses", codex_result("exec_command", CHUNK)),
    ("responses", codex_result("shell", SHELL)),
    ("responses", [user(ENVIRONMENT)]),
    ("responses", [{**user("Hello."), "id": f"msg_{UUID}"}]),
]
CLIENT_SPEAKING = {"messages": CLAUDE_CODE, "responses": CODEX}


@pytest.mark.parametrize(("wire", "history"), OWN_TEXT)
def test_a_clients_own_text_is_masked(wire, history):
    assert runs_match(wire, CLIENT_SPEAKING[wire], history)


@pytest.mark.parametrize(("wire", "history"), OWN_TEXT)
def test_the_same_text_counts_in_another_programs_request(wire, history):
    assert not runs_match(wire, {}, history)


@pytest.mark.parametrize(
    ("wire", "history"),
    [
        ("messages", [user(f"Delete /data/{UUID}.jsonl")]),
        ("messages", [user(f"Delete /h/.claude/projects/-p/{UUID}.jsonl")]),
        ("messages", [user(SUBAGENT)]),
        ("messages", [user("<system-reminder>\nBe brief.\n</system-reminder>\nWorking directory: /p#")]),
        ("messages", [user(ENVIRONMENT)]),
        ("messages", claude_result("Bash", SUBAGENT)),
        ("messages", claude_result("Bash", TRANSCRIPT)),
        ("messages", claude_result("Read", REMINDER)),
        ("messages", claude_result("Agent", "It took duration_ms: #\n" + SUBAGENT)),
        ("responses", [user(CHUNK)]),
        ("responses", [user("Explain " + ENVIRONMENT)]),
        ("responses", codex_result("lookup", CHUNK)),
        ("responses", codex_result("exec_command", CHUNK + CHUNK)),
        ("responses", codex_result("exec_command", CHUNK + ENVIRONMENT)),
        ("responses", codex_result("shell", [{"type": "input_text", "text": SHELL}] * 2)),
    ],
)
def test_what_the_clients_user_or_an_ordinary_tool_said_counts(wire, history):
    assert not runs_match(wire, CLIENT_SPEAKING[wire], history)
