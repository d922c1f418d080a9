"""Every setting and variable that users may set, with what docs/configuration.md says of it."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct, field


def _means(text: str) -> Meta:
    return Meta(description=text)


class ProviderConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """A `[providers.NAME]` table."""

    url: Annotated[str | None, _means("A provider's base URL")] = None
    dialect: Annotated[str | None, _means("`chat`, `responses`, `messages`, `gemini`, `ollama` or `bedrock`")] = None
    key_env: Annotated[str | None, _means("The variable that holds its key")] = None


_RATE = Meta(ge=0, le=1e9)  # The upper bound keeps out TOML's `inf`.


class PriceConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A `[prices.NAME]` table: the user's own price for a model."""

    input: Annotated[float, _RATE, _means("A model's [price](costs.md#your-own-prices): dollars a million tokens in")]
    output: Annotated[float, _RATE, _means("Dollars a million tokens out")]
    cache_read: Annotated[Annotated[float, _RATE] | None, _means("Dollars a million tokens read from a cache")] = None
    cache_write: Annotated[Annotated[float, _RATE] | None, _means("Dollars a million tokens written to one")] = None
    web_searches: Annotated[Annotated[float, _RATE] | None, _means("Dollars a thousand web searches")] = None
    provider: Annotated[str | None, _means("The only provider at which this price holds")] = None


OwnPrices = Mapping[str, PriceConfig]  # By model.


class RerunConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[rerun]` table."""

    ignore: Annotated[tuple[str, ...], _means("Regexes for text that [may differ](rerun.md#what-may-differ)")] = ()
    ignore_fields: Annotated[tuple[str, ...], _means("Fields that may differ")] = ()


class ChatConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[chat]` table."""

    provider: Annotated[str | None, _means("The default provider for [chats](spaces.md#models)")] = None
    background_provider: Annotated[str | None, _means("The provider that drafts checkpoints and titles")] = None
    background_model: Annotated[str | None, _means("Its model")] = None
    models: Annotated[dict[str, str], _means("Each provider's default model")] = {}
    context_tokens: Annotated[dict[str, Annotated[int, Meta(gt=0)]], _means("Each model's window")] = {}


class BodiesConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The `[bodies]` table."""

    budget_mib: Annotated[int, Meta(gt=0), _means("The [budget](recording.md#memory) for request bodies")] = 128
    wait_s: Annotated[float, Meta(ge=0, le=86400), _means("How long a request waits for room in it")] = 60
    stall_s: Annotated[float, Meta(gt=0, le=86400), _means("How long an upload may stall")] = 30


class WorkspaceConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The `[workspace]` table."""

    record: Annotated[bool, _means("Whether a run in a git work tree [records its files](whole-runs.md#files)")] = True
    max_mib: Annotated[int, Meta(gt=0), _means("The size above which it is recorded without them")] = 500


class HttpConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The `[http]` table."""

    exclude: Annotated[
        tuple[str, ...], _means("Hosts whose [web requests](whole-runs.md#web-tools) are not recorded")
    ] = ()


class OffloadConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The `[offload]` table."""

    keep_tools: Annotated[tuple[str, ...], _means("Tools whose results are never [offloaded](offload.md)")] = ()


class Config(Struct, frozen=True):
    """A whole config.toml."""

    host: Annotated[str, _means("Where `start` listens. Off loopback it needs a [token](teams.md#access).")] = (
        "127.0.0.1"
    )
    port: Annotated[int, _means("Its port")] = 4500
    allowed_hosts: Annotated[tuple[str, ...], _means("More names by which it may be reached")] = ()
    shutdown_grace_s: Annotated[int, Meta(ge=0), _means("How long calls in flight may take after SIGTERM")] = 300
    mirror_json: Annotated[bool, _means("Also write [node files](plain-json.md#the-mirror)")] = False
    redact: Annotated[
        tuple[str, ...], _means("More regexes for [`forkmind export --redact`](retention.md#sharing)")
    ] = ()
    ca_bundle: Annotated[str | None, _means("More certificate authorities to trust")] = None
    providers: dict[str, ProviderConfig] = {}
    prices: dict[str, PriceConfig] = {}
    bodies: BodiesConfig = field(default_factory=BodiesConfig)
    workspace: WorkspaceConfig = field(default_factory=WorkspaceConfig)
    http: HttpConfig = field(default_factory=HttpConfig)
    offload: OffloadConfig = field(default_factory=OffloadConfig)
    rerun: RerunConfig = field(default_factory=RerunConfig)
    chat: ChatConfig = field(default_factory=ChatConfig)


# A project's config.toml arrives with a clone, so it must not decide where keys and prompts go.
USER_ONLY = ("providers", "ca_bundle", "allowed_hosts")

VARIABLES = {
    "FORKMIND_DIR": "The store's folder. By default, the nearest `.forkmind/`.",
    "FORKMIND_CONFIG": "Your own configuration file. By default it is under `XDG_CONFIG_HOME`, "
    "`APPDATA` or `~/.config`.",
    "FORKMIND_HOST": "`host`",
    "FORKMIND_PORT": "`port`",
    "FORKMIND_ALLOWED_HOSTS": "More `allowed_hosts`, with commas",
    "FORKMIND_TOKEN": "The [token](teams.md#access) that a server requires, and that its clients send",
    "FORKMIND_DATABASE_URL": "Keeps the history in [PostgreSQL](teams.md#postgresql)",
    "FORKMIND_OPENAI_UPSTREAM": "The `openai` provider's URL, wherever it is used",
    "FORKMIND_ANTHROPIC_UPSTREAM": "The same for `anthropic`",
    "FORKMIND_GEMINI_UPSTREAM": "The same for `gemini`, Vertex included",
    "FORKMIND_BEDROCK_UPSTREAM": "The same for `bedrock`",
    "FORKMIND_API_KEY": "A [key](time-travel.md#keys) for forks, replays, tests and chats",
    "FORKMIND_JUDGE_API_KEY": "A key for the [judge](testing.md#the-judge)",
    "FORKMIND_SECRET_*": "A [credential in a pinned request](testing.md#credentials-in-a-request). Pinning names it.",
    "FORKMIND_ALLOW_SECRETS": "Other variables that pinned tests may send, each as `VARIABLE@HOST`",
    "FORKMIND_ALLOW_CODE": "1 lets pinned tests run [your own checks](checks.md#allow-code-to-run)",
    "FORKMIND_KEY_DIR": "Where [capsules' keys](capsules.md#keys-and-backups) are. By default, `~/.forkmind-keys`.",
    "FORKMIND_AUTHOR": "The author of checkpoints that are saved without a named token. By default, your user name.",
    "FORKMIND_PROXY": "Where the [SDK wrappers](python.md) find the proxy, by default `port` on loopback. "
    "It is also the server of [push and pull](sharing.md#push-and-pull).",
    "FORKMIND_MCP_MAX_CHARACTERS": "The cap on an [MCP](agents.md#results) result",
    "FORKMIND_LIVE_WORKSPACES": "`copy` gives [children](live.md#workspaces) and reruns plain copies",
    "FORKMIND_LIVE_IGNORE_THREADS": "Threads that [no child needs](live.md#what-a-child-inherits), with commas and `*`",
    "FORKMIND_OTLP_ENDPOINT": "Where a server [exports spans](telemetry.md)",
    "FORKMIND_OTLP_CONTENT": "`1` adds messages to them",
    "FORKMIND_RUN": "Set by ForkMind for a program that it runs: the run's id",
    "FORKMIND_MCP_LINK": "Set by ForkMind for a program that it runs: how a "
    "[wrapped MCP server](whole-runs.md#mcp-servers) reaches the run",
    "FORKMIND_WORKSPACE": "Set by ForkMind for a live agent: its own workspace",
}
