"""Claude Code reads the usual variables, but its own settings beat them, and it asks before it uses an API key."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from forkmind.capture.launch.environment import Redirection
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.wire.jsontext import as_object, loads

_URL = "ANTHROPIC_BASE_URL"


def _settings_with_url(plan: Redirection, cwd: Path) -> Iterator[Path]:
    home = Path(plan.env.get("CLAUDE_CONFIG_DIR") or Path(plan.env.get("HOME") or Path.home()) / ".claude")
    for path in (home / "settings.json", cwd / ".claude/settings.json", cwd / ".claude/settings.local.json"):
        with suppress(InputError, ValueError):  # It reports a damaged file better than we can.
            if as_object(as_object(loads(read_text(path).encode())).get("env")).get(_URL):
                yield path


def prepare_claude(plan: Redirection, cwd: Path) -> None:
    for path in _settings_with_url(plan, cwd):
        raise InputError(
            f"{path} sets {_URL}, so Claude Code would pass ForkMind by. Take it out of there, and export it instead."
        )
    if (stand_in := plan.overrides.get("anthropic")) and stand_in.key is not None:
        plan.env["ANTHROPIC_AUTH_TOKEN"] = plan.env.pop("ANTHROPIC_API_KEY")
