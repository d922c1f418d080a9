"""Preparing a run of Claude Code.

It reads the usual variables, but its own settings beat them, and it asks the user before it uses an API key.
"""

from pathlib import Path

from forkmind.capture.launch.environment import Redirection
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.providers.sdks import ANTHROPIC_SDK
from forkmind.settings import home_folder
from forkmind.wire.jsontext import as_object, loads


def prepare_claude(plan: Redirection, cwd: Path) -> None:
    """Refuse settings that would bypass the proxy, and pass a swapped key as a token, which it does not ask about."""
    config_dir = Path(plan.env.get("CLAUDE_CONFIG_DIR") or home_folder(plan.env) / ".claude")
    for path in (config_dir / "settings.json", cwd / ".claude/settings.json", cwd / ".claude/settings.local.json"):
        if _sets_base_url(path):
            raise InputError(
                f"{path} sets {ANTHROPIC_SDK.url_variable}, so Claude Code would pass ForkMind by. "
                "Take it out of there, and export it instead."
            )
    provider = plan.overrides.get(ANTHROPIC_SDK.provider)
    if provider and provider.key is not None:
        plan.env["ANTHROPIC_AUTH_TOKEN"] = plan.env.pop(ANTHROPIC_SDK.key_variable)


def _sets_base_url(path: Path) -> bool:
    try:
        settings = as_object(loads(read_text(path).encode()))
    except (InputError, ValueError):  # Claude Code reports a damaged file better than we can.
        return False
    return bool(as_object(settings.get("env")).get(ANTHROPIC_SDK.url_variable))
