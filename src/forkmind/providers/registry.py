"""Providers by name: the built-in ones, the user's own, and overrides from the environment."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from forkmind.errors import InputError
from forkmind.providers.urls import check_base_url, is_loopback, origin, without_secrets
from forkmind.settings import Settings
from forkmind.wire.dialects import dialect_named

# How the URL was chosen: by the provider's name, as a base URL, or as exactly where a program already
# sent its calls, in which case nothing is added to it.
Route = Literal["provider", "url", "exact"]

MOCK_URL = "mock://mock"


@dataclass(frozen=True)
class Provider:
    name: str
    url: str
    dialect: str = "chat"  # For calls that start from no recorded request.
    key_env: str | None = None
    also: tuple[str, ...] = ()  # Other dialects that it is known to speak.
    route: Route = "provider"
    key: str | None = None  # Where it stands in for another, its own key. Empty if it has none.

    @cached_property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def origin(self) -> tuple[str, str, int]:
        return origin(self.url)

    @cached_property
    def upstream(self) -> str:
        """The URL as it may be stored and shown."""
        return without_secrets(self.url)

    def speaks(self, dialect: str) -> bool:
        return dialect == self.dialect or dialect in self.also

    def __repr__(self) -> str:
        return f"Provider({self.name!r}, {self.upstream!r})"


BUILT_IN = (
    Provider("openai", "https://api.openai.com", key_env="OPENAI_API_KEY", also=("responses",)),
    Provider("anthropic", "https://api.anthropic.com", "messages", "ANTHROPIC_API_KEY"),
    Provider("ollama", "http://127.0.0.1:11434"),
    Provider("lmstudio", "http://127.0.0.1:1234"),
    Provider("vllm", "http://127.0.0.1:8000", key_env="VLLM_API_KEY"),
    Provider("groq", "https://api.groq.com/openai/v1", key_env="GROQ_API_KEY"),
    Provider("openrouter", "https://openrouter.ai/api/v1", key_env="OPENROUTER_API_KEY"),
    Provider("together", "https://api.together.xyz/v1", key_env="TOGETHER_API_KEY"),
    Provider("siliconflow", "https://api.siliconflow.cn/v1", key_env="SILICONFLOW_API_KEY"),
    Provider("mock", MOCK_URL, also=("responses", "messages")),
)


def override_variable(name: str) -> str:
    return f"FORKMIND_{name.upper()}_UPSTREAM"


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._user_config, self._named = settings.user_config, set(settings.providers)
        self._providers = {provider.name: provider for provider in BUILT_IN}
        for name, config in settings.providers.items():
            source = f"[providers.{name}] in {settings.user_config}"
            known = self._providers.get(name)
            if name == "mock" or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
                raise InputError(f"{source} needs another name: letters, digits, dots and dashes, and not mock.")
            base = known or Provider(name, "")
            self._providers[name] = Provider(
                name,
                check_base_url(config.url or base.url, f"The url of {source}"),
                dialect_named(config.dialect or base.dialect).name,
                config.key_env or base.key_env,
                base.also,
            )
        for name in ("openai", "anthropic"):
            if url := settings.env.get(override_variable(name)):
                self._providers[name] = replace(self._providers[name], url=check_base_url(url, override_variable(name)))

    @property
    def providers(self) -> list[Provider]:
        return list(self._providers.values())

    @property
    def for_sharing(self) -> list[Provider]:
        """Without built-in ones on loopback that the user has not named: on a server, those ports may be anything."""
        return [
            one
            for one in self.providers
            if one.name in self._named or one not in BUILT_IN or not is_loopback(origin(one.url)[1])
        ]

    def named(self, name: str) -> Provider:
        if name not in self._providers:
            raise InputError(
                f"There is no provider named {name!r}. Use one of {', '.join(self._providers)}, "
                f"or add [providers.NAME] with a url to {self._user_config}."
            )
        return self._providers[name]

    def at(self, url: str, source: str, default: str, *, exact: bool = False) -> Provider:
        """An upstream given as a URL. It takes a provider's name and key only at that provider's origin."""
        url = url if url == MOCK_URL else check_base_url(url, source)
        route: Route = "exact" if exact else "url"
        for known in (self.named(default), *self._providers.values()):
            if origin(known.url) == origin(url):
                return replace(known, url=url, route=route)
        return replace(self.named(default), url=url, key_env=None, route=route)
