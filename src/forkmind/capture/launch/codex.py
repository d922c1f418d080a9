"""Codex ignores the base URL variables, so it is pointed at the proxy by `-c` overrides."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path

from forkmind.capture.launch.environment import Redirection
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.providers.registry import Registry
from forkmind.wire.jsontext import as_object, as_text


def codex_flags(plan: Redirection, registry: Registry) -> Callable[[str], list[str]]:
    """Adds the route that Codex's own configuration needs. Returns its flags, given the proxy's URL."""
    home = Path(plan.env.get("CODEX_HOME") or Path(plan.env.get("HOME") or Path.home()) / ".codex")
    try:
        config = tomllib.loads(read_text(home / "config.toml"))
    except (InputError, tomllib.TOMLDecodeError):  # Codex reports a damaged file better than we can.
        config = {}
    name = as_text(config.get("model_provider"))
    own_url = as_text(as_object(as_object(config.get("model_providers")).get(name)).get("base_url"))
    source = f"The base URL in {home / 'config.toml'}"
    settings: dict[str, object] = {}
    path = "/v1"
    if plan.chosen is None and (url := own_url or as_text(config.get("openai_base_url"))):
        path = plan.add_route("codex", registry.at(url, source, "openai", exact=True)) + path
    if plan.chosen is not None or not own_url:
        name = "forkmind"
        settings = {"name": "ForkMind", "wire_api": "responses"}
        signed_in = (home / "auth.json").exists() and plan.chosen is None
        if plan.env.get("OPENAI_API_KEY") and not signed_in:
            settings["env_key"] = "OPENAI_API_KEY"
        elif plan.chosen is None or (plan.chosen.name == "openai" and plan.chosen.key_env):
            settings["requires_openai_auth"] = True

    def flags(proxy_url: str) -> list[str]:
        values = {**settings, "base_url": proxy_url + path, "supports_websockets": False}
        pairs = [("model_provider", name), *((f"model_providers.{name}.{key}", value) for key, value in values.items())]
        return [word for key, value in pairs for word in ("-c", f"{key}={json.dumps(value)}")]

    return flags
