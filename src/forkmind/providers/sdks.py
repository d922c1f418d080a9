"""What the providers' client libraries read from the environment: their base URLs and their keys."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

# Lets an SDK start when it has no key, without handing it another provider's.
PLACEHOLDER_KEY = "forkmind-no-key"


@dataclass(frozen=True, kw_only=True)
class Sdk:
    """One provider's official client, with the frameworks that are built on it."""

    provider: str
    url_suffix: str  # What it expects a base URL to end in.
    url_variable: str
    framework_url_variables: tuple[str, ...] = ()  # LangChain's and LiteLLM's. They fall back on `url_variable`.
    key_variable: str
    token_variables: tuple[str, ...] = ()  # Other ways to sign in.
    account_variables: Mapping[str, str] = field(default_factory=dict, hash=False)  # By the header that each fills.

    @property
    def url_variables(self) -> tuple[str, ...]:
        return self.url_variable, *self.framework_url_variables

    @property
    def key_variables(self) -> tuple[str, ...]:
        return self.key_variable, *self.token_variables


OPENAI_SDK = Sdk(
    provider="openai",
    url_suffix="/v1",
    url_variable="OPENAI_BASE_URL",
    framework_url_variables=("OPENAI_API_BASE",),
    key_variable="OPENAI_API_KEY",
    account_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
)
ANTHROPIC_SDK = Sdk(
    provider="anthropic",
    url_suffix="",
    url_variable="ANTHROPIC_BASE_URL",
    framework_url_variables=("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    key_variable="ANTHROPIC_API_KEY",
    token_variables=("ANTHROPIC_AUTH_TOKEN",),
)
AZURE_SDK = Sdk(
    provider="azure",
    url_suffix="",
    url_variable="AZURE_OPENAI_ENDPOINT",
    key_variable="AZURE_OPENAI_API_KEY",
    token_variables=("AZURE_OPENAI_AD_TOKEN",),
)
GEMINI_SDK = Sdk(
    provider="gemini",
    url_suffix="",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    framework_url_variables=("GOOGLE_VERTEX_BASE_URL",),
    key_variable="GEMINI_API_KEY",
    token_variables=("GOOGLE_API_KEY",),
)

# These have a default host, and so are always redirected. Azure's client has none until its variable is set.
DEFAULT_SDKS = (OPENAI_SDK, ANTHROPIC_SDK)
ALL_SDKS = (*DEFAULT_SDKS, AZURE_SDK, GEMINI_SDK)


def placeholder_keys(env: Mapping[str, str], sdks: Iterable[Sdk] = DEFAULT_SDKS) -> dict[str, str]:
    """The variables that let each SDK start where `env` has no key for it."""
    placeholders = {}
    for sdk in sdks:
        if not any(env.get(name) for name in sdk.key_variables):
            placeholders[sdk.key_variable] = PLACEHOLDER_KEY
    return placeholders


def keys_in(env: Mapping[str, str]) -> set[str]:
    """Every key that an SDK would find in `env`."""
    return {env[name] for sdk in ALL_SDKS for name in sdk.key_variables if env.get(name)}
