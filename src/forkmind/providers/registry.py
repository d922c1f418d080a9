"""Providers by name: the built-in ones, the user's own, and overrides from the environment."""

import re
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from forkmind.configuration import ProviderConfig
from forkmind.errors import InputError
from forkmind.providers.urls import UrlOrigin, check_base_url, is_loopback, join_path, origin, without_secrets
from forkmind.settings import Settings
from forkmind.wire.dialects import DIALECTS, dialect_at, dialect_named
from forkmind.wire.ollama import OLLAMA

# How the URL was chosen: by the provider's name, as a base URL, or as exactly where a program already
# sent its calls, in which case nothing is added to it.
Route = Literal["provider", "url", "exact"]

MOCK_URL = "mock://mock"
OLLAMA_PORT = 11434
_GOOGLES_OPENAI_BASE = "/v1beta/openai"  # Where Google serves OpenAI's API.
AWS_REGION = r"[a-z]+(?:-[a-z]+)+-[0-9]+"


@dataclass(frozen=True, kw_only=True)
class Provider:
    """An upstream: its URL, the dialects that it speaks, and where its key is."""

    name: str
    url: str
    dialect: str = "chat"  # For calls that start from no recorded request.
    _: KW_ONLY
    key_env: str | None = None  # The variable that holds its key.
    other_dialects: tuple[str, ...] = ()
    route: Route = "provider"
    key: str | None = None  # If set, the proxy sends this in place of the client's key. Empty means that it has none.

    @cached_property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def origin(self) -> UrlOrigin:
        return origin(self.url)

    @cached_property
    def upstream(self) -> str:
        """The URL as it may be stored and shown."""
        return without_secrets(self.url)

    @property
    def is_built_in_local(self) -> bool:
        """Whether this is only a guess at a local model's port, where any other server may be listening."""
        return self in BUILT_IN and is_loopback(self.origin.host)

    def whole_path(self, path: str) -> str:
        """A call's path, joined to that of the provider's URL."""
        exact = self.route == "exact"
        if self.speaks(OLLAMA.name) and path.startswith("/api/"):  # Its URL may have a /v1, which these paths lack.
            return OLLAMA.paths.join(self.parts.path, path, exact=exact)
        if self.url == GEMINI.url and path in ("/v1/chat/completions", "/v1/embeddings"):
            return _GOOGLES_OPENAI_BASE + path.removeprefix("/v1")
        if self.dialect == GEMINI.dialect and dialect_at(path) is None:  # Its /v1/files looks like OpenAI's.
            return dialect_named(self.dialect).paths.join(self.parts.path, path, exact=exact)
        return join_path(self.parts.path, path, exact=exact)

    def speaks(self, dialect: str) -> bool:
        return dialect == self.dialect or dialect in self.other_dialects

    def __repr__(self) -> str:
        return f"Provider({self.name!r}, {self.upstream!r})"


def bedrock_url(region: str) -> str:
    return f"https://bedrock-runtime.{region}.amazonaws.com"


OPENAI = Provider(name="openai", url="https://api.openai.com", key_env="OPENAI_API_KEY", other_dialects=("responses",))
ANTHROPIC = Provider(name="anthropic", url="https://api.anthropic.com", dialect="messages", key_env="ANTHROPIC_API_KEY")
GEMINI = Provider(
    name="gemini", url="https://generativelanguage.googleapis.com", dialect="gemini", key_env="GEMINI_API_KEY"
)
BEDROCK = Provider(name="bedrock", url=bedrock_url("us-east-1"), dialect="bedrock", key_env="AWS_BEARER_TOKEN_BEDROCK")
DEFAULT_PROVIDERS = (OPENAI, ANTHROPIC)  # Where a call goes if nothing names another provider.
OVERRIDABLE_PROVIDERS = (*DEFAULT_PROVIDERS, GEMINI, BEDROCK)  # A variable can give each of these another URL.

BUILT_IN = (
    *DEFAULT_PROVIDERS,
    GEMINI,
    BEDROCK,
    Provider(name="ollama", url=f"http://127.0.0.1:{OLLAMA_PORT}", other_dialects=("ollama", "ollama-generate")),
    Provider(name="lmstudio", url="http://127.0.0.1:1234"),
    Provider(name="vllm", url="http://127.0.0.1:8000", key_env="VLLM_API_KEY"),
    Provider(name="groq", url="https://api.groq.com/openai/v1", key_env="GROQ_API_KEY"),
    Provider(name="openrouter", url="https://openrouter.ai/api/v1", key_env="OPENROUTER_API_KEY"),
    Provider(name="together", url="https://api.together.xyz/v1", key_env="TOGETHER_API_KEY"),
    Provider(name="siliconflow", url="https://api.siliconflow.cn/v1", key_env="SILICONFLOW_API_KEY"),
    Provider(name="mistral", url="https://api.mistral.ai/v1", key_env="MISTRAL_API_KEY"),
    Provider(name="deepseek", url="https://api.deepseek.com", key_env="DEEPSEEK_API_KEY"),
    Provider(name="xai", url="https://api.x.ai/v1", key_env="XAI_API_KEY", other_dialects=("responses",)),
    Provider(name="mock", url=MOCK_URL, other_dialects=tuple(DIALECTS)),
)


def override_variable(name: str) -> str:
    """The variable that gives a default provider another URL."""
    return f"FORKMIND_{name.upper()}_UPSTREAM"


def _dialect_at(url: str, provider: Provider) -> str:
    """The provider's dialect at this URL. Google also serves OpenAI's API, below /openai or /openapi."""
    is_openai_copy = provider.dialect == GEMINI.dialect and re.search(r"/open(ai|api)(/|$)", urlsplit(url).path)
    return OPENAI.dialect if is_openai_copy else provider.dialect


class Registry:
    """Every provider that these settings know, by name."""

    def __init__(self, settings: Settings) -> None:
        self._user_config = settings.user_config
        self._configured_names = set(settings.providers)
        self._providers = {provider.name: provider for provider in BUILT_IN}
        region = settings.env.get("AWS_REGION") or settings.env.get("AWS_DEFAULT_REGION", "")
        if re.fullmatch(AWS_REGION, region):
            self._providers[BEDROCK.name] = replace(BEDROCK, url=bedrock_url(region))
        for name, config in settings.providers.items():
            self._providers[name] = self._from_config(name, config)
        for default in OVERRIDABLE_PROVIDERS:
            variable = override_variable(default.name)
            if url := settings.env.get(variable):
                url = check_base_url(url, variable)
                self._providers[default.name] = replace(self._providers[default.name], url=url)

    def _from_config(self, name: str, config: ProviderConfig) -> Provider:
        """The user's provider. What its table leaves out comes from the built-in one of that name."""
        source = f"[providers.{name}] in {self._user_config}"
        if name == "mock" or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
            raise InputError(f"{source} needs another name: letters, digits, dots and dashes, and not mock.")
        defaults = self._providers.get(name) or Provider(name=name, url="")
        url = check_base_url(config.url or defaults.url, f"The url of {source}")
        return replace(
            defaults,
            url=url,
            dialect=dialect_named(config.dialect or _dialect_at(url, defaults)).name,
            key_env=config.key_env or defaults.key_env,
        )

    @property
    def providers(self) -> list[Provider]:
        return list(self._providers.values())

    @property
    def for_sharing(self) -> list[Provider]:
        """The providers that a shared server may call. A local one counts only if the user has configured it."""
        return [
            provider
            for provider in self.providers
            if provider.name in self._configured_names or not provider.is_built_in_local
        ]

    def named(self, name: str) -> Provider:
        if name not in self._providers:
            raise InputError(
                f"There is no provider named {name!r}. Use one of {', '.join(self._providers)}, "
                f"or add [providers.NAME] with a url to {self._user_config}."
            )
        return self._providers[name]

    def _yields_to_users_own(self, provider: Provider) -> bool:
        """Whether this is a hosted built-in one. The user's own provider at that host may name another key."""
        return provider.name not in self._configured_names and provider.parts.scheme == "https"

    def at(self, url: str, source: str, default: str, *, exact: bool = False) -> Provider:
        """The provider for an upstream that was given as a URL. `source` says where it came from, for errors.

        At a known provider's origin, it has that one's name and key. Elsewhere it has the name `default`, and no key.
        """
        if url != MOCK_URL:
            url = check_base_url(url, source)
        route: Route = "exact" if exact else "url"
        for known in (self.named(default), *sorted(self._providers.values(), key=self._yields_to_users_own)):
            if known.origin == origin(url):
                return replace(known, url=url, route=route, dialect=_dialect_at(url, known))
        return replace(self.named(default), url=url, key_env=None, route=route)
