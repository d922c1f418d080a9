"""Preparing a run of Codex. It ignores the base URL variables, so `-c` overrides point it at the proxy."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from forkmind.capture.launch.environment import Redirection
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.providers.registry import Registry
from forkmind.providers.sdks import OPENAI_SDK
from forkmind.settings import home_folder
from forkmind.wire.jsontext import as_object, as_text


def codex_flags(plan: Redirection, registry: Registry) -> Callable[[str], list[str]]:
    """Add the route that Codex's configuration needs. Returns a function from the proxy's URL to Codex's flags."""
    codex_home = Path(plan.env.get("CODEX_HOME") or home_folder(plan.env) / ".codex")
    config_file = codex_home / "config.toml"
    config = _read_config(config_file)
    provider_name = as_text(config.get("model_provider"))
    provider_config = as_object(as_object(config.get("model_providers")).get(provider_name))
    provider_url = as_text(provider_config.get("base_url"))

    path = OPENAI_SDK.url_suffix
    configured_url = provider_url or as_text(config.get("openai_base_url"))
    if configured_url and plan.chosen is None:
        upstream = registry.at(configured_url, f"The base URL in {config_file}", "openai", exact=True)
        path = plan.routes.add("codex", upstream) + path

    keeps_own_provider = bool(provider_url) and plan.chosen is None
    provider_settings: dict[str, object] = {}
    if not keeps_own_provider:
        provider_name = "forkmind"
        provider_settings = {"name": "ForkMind", "wire_api": "responses", **_sign_in_settings(plan, codex_home)}

    def flags(proxy_url: str) -> list[str]:
        settings = {**provider_settings, "base_url": proxy_url + path, "supports_websockets": False}
        words = ["-c", f"model_provider={json.dumps(provider_name)}"]
        for name, value in settings.items():
            words += ["-c", f"model_providers.{provider_name}.{name}={json.dumps(value)}"]
        return words

    return flags


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (InputError, tomllib.TOMLDecodeError):  # Codex reports a damaged file better than we can.
        return {}


def _sign_in_settings(plan: Redirection, codex_home: Path) -> dict[str, object]:
    """Whether Codex sends the key in the environment, its own sign-in, or neither."""
    chosen = plan.chosen
    uses_own_sign_in = chosen is None and (codex_home / "auth.json").exists()
    if plan.env.get(OPENAI_SDK.key_variable) and not uses_own_sign_in:
        return {"env_key": OPENAI_SDK.key_variable}
    if chosen is None or (chosen.name == "openai" and chosen.key_env):
        return {"requires_openai_auth": True}
    return {}
