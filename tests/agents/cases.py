"""The agents: how each is started, what it works on, and the flags that its run and its reruns need."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.agents import scripts

_PROGRAMS = Path(__file__).parent / "programs"
_TASK = "A discount is a percentage. Fix prices.py, run the tests and commit."

_BUGGY_PROJECT = {
    ".gitignore": "__pycache__/\n.aider*\n",
    "prices.py": "def discounted(price, percent):\n    return price - percent\n",
    "test_prices.py": """import unittest

from prices import discounted


class Discounts(unittest.TestCase):
    def test_a_tenth_off(self):
        self.assertEqual(discounted(200, 10), 180)
""",
}

# Passes once the bug is fixed, and the fix is committed on top of the project's first commit.
_FIX_IS_COMMITTED = "python -m unittest -q && git diff --quiet HEAD && git log --format=%s | grep -q percentage"

# Without these, LiteLLM downloads its table of prices, and the tokenizers that it ships with.
_LITELLM_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "CUSTOM_TIKTOKEN_CACHE_DIR": "{packages}/litellm/litellm_core_utils/tokenizers",
}


@dataclass(frozen=True, kw_only=True)
class Case:
    """One agent. `command` may hold `{service}`, the web service's URL, and `env` may hold `{packages}`."""

    name: str  # Also that of its requirements file, and of its virtual environment.
    command: list[str]
    model: Callable
    files: dict[str, str]
    home_files: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    stdin: str = ""
    run_flags: list[str] = field(default_factory=list)
    rerun_flags: list[str] = field(default_factory=list)
    check: str | None = None  # A shell command that passes only where the agent has done its work.
    answer: str | None = None  # A pattern for what it prints at the end, which a rerun must print alike.


CASES = [
    Case(
        name="mini-swe-agent",
        command=["mini", "--model", "openai/gpt-4o", "--yolo", "--exit-immediately", "--task", _TASK],
        model=scripts.shell_model,
        files=_BUGGY_PROJECT,
        # This version asks LiteLLM for a call's cost through a name that the pinned LiteLLM lacks.
        env={**_LITELLM_OFFLINE, "MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"},
        rerun_flags=["--restore", "--allow-drift"],
        check=_FIX_IS_COMMITTED,
    ),
    Case(
        name="aider",
        command=[
            *("aider", "--model", "gpt-4o", "--yes-always", "--message", _TASK),
            *("--auto-test", "--test-cmd", "python -m unittest"),
            *("--no-check-update", "--no-show-release-notes", "--no-analytics", "--no-detect-urls", "prices.py"),
        ],
        model=scripts.editing_model,
        files=_BUGGY_PROJECT,
        # aider downloads a table of models unless its cache holds a fresh one.
        home_files={".aider/caches/model_prices_and_context_window.json": json.dumps({"none": {}})},
        env=_LITELLM_OFFLINE,
        rerun_flags=["--restore", "--allow-drift"],
        check=_FIX_IS_COMMITTED,
    ),
    Case(
        name="smolagents",
        command=["python", "agent.py", "{service}"],
        model=scripts.code_model,
        files={"agent.py": (_PROGRAMS / "weather_agent.py").read_text()},
        env={"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
        stdin="What is the weather in Oslo and in Cairo?",
        run_flags=["--http"],
        answer=r"Answer: .*Oslo.*reading.*Cairo.*reading.*",
    ),
    Case(
        name="llama-index",
        command=["python", "agent.py"],
        model=scripts.retrieval_model,
        files={
            "agent.py": (_PROGRAMS / "notes_index.py").read_text(),
            "notes/ferry.txt": "The ferry is leaving at seven.",
            "notes/hotel.txt": "The hotel is beside the station.",
            "notes/museum.txt": "The museum is closed on Mondays.",
        },
        stdin="When is the museum closed?\nWhere is the hotel?\n",
        answer=r"Answer: The museum is closed on Mondays.\nAnswer: The hotel is beside the station.",
    ),
]
