"""Settings, gathered once by a surface and passed down.

Flags beat the environment, which beats the project's config.toml, which beats the user's.
"""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from forkmind.configuration import (
    USER_ONLY,
    BodiesConfig,
    ChatConfig,
    Config,
    OwnPrices,
    ProviderConfig,
    WorkspaceConfig,
)
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.masking.names import secrets_in_environment

STORE_NAME = ".forkmind"

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings in force, from every source. `configuration.py` says what each one means."""

    store_dir: Path
    user_config: Path
    env: Mapping[str, str] = field(repr=False)
    host: str
    port: int
    mirror_json: bool
    ca_bundle: str | None
    providers: Mapping[str, ProviderConfig]
    prices: OwnPrices
    rerun_ignore: tuple[str, ...]
    rerun_ignore_fields: tuple[str, ...]
    http_exclude: tuple[str, ...]
    offload_keep: tuple[str, ...]
    chat: ChatConfig
    bodies: BodiesConfig
    workspace: WorkspaceConfig
    allowed_hosts: tuple[str, ...]
    shutdown_grace_s: int
    redact: tuple[str, ...]
    warnings: tuple[str, ...]  # About settings that were ignored.

    @property
    def database_url(self) -> str | None:
        return self.env.get("FORKMIND_DATABASE_URL") or None

    @property
    def token(self) -> str | None:
        """The access token, if the user has set one."""
        return self.env.get("FORKMIND_TOKEN", "").strip() or None

    @property
    def allows_code(self) -> bool:
        """Whether the functions and commands that tests name may run. No configuration file can say so."""
        return self.env.get("FORKMIND_ALLOW_CODE") == "1"

    def allowing_code(self, allow: bool) -> "Settings":
        """These settings, with a test's code allowed if `allow`. Otherwise the environment still decides."""
        return replace(self, env={**self.env, "FORKMIND_ALLOW_CODE": "1"}) if allow else self

    @property
    def secrets(self) -> dict[str, str]:
        """The values in the environment that are keys, tokens or passwords, each with its variable."""
        key_variables = {provider.key_env for provider in self.providers.values()}
        return secrets_in_environment(self.env, key_variables)

    @property
    def token_file(self) -> Path:
        """Where ForkMind keeps the token that it makes. FORKMIND_CONFIG does not move it."""
        return _user_config_dir(self.env) / "token"

    @property
    def key_dir(self) -> Path:
        """Where the keys of capsules are."""
        folder = self.env.get("FORKMIND_KEY_DIR") or home_folder(self.env) / ".forkmind-keys"
        return Path(folder).expanduser().absolute()


def home_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def find_store(cwd: Path, env: Mapping[str, str]) -> Path:
    """The store's folder: FORKMIND_DIR, else the nearest .forkmind/ at or above `cwd`, else a new one in `cwd`."""
    if env.get("FORKMIND_DIR"):
        return cwd / Path(env["FORKMIND_DIR"]).expanduser()
    for folder in (cwd, *cwd.parents):
        if (folder / STORE_NAME).is_dir():
            return folder / STORE_NAME
    return cwd / STORE_NAME


def store_at(path: Path) -> Path:
    """The store that a path names. It may be the store itself, an export, or the project folder that holds a store."""
    path = path.expanduser().absolute()
    is_store = path.name == STORE_NAME or any((path / name).exists() for name in ("store.json", "history.db"))
    is_export = (path / "manifest.json").exists() and (path / "nodes").is_dir()
    if not (is_store or path.is_dir()):
        raise InputError(f"{path} is not a folder. Give a project's folder, or its {STORE_NAME}.")
    return path if is_store or is_export else path / STORE_NAME


def load_settings(
    cwd: Path,
    env: Mapping[str, str],
    *,
    store_dir: Path | None = None,
    host: str | None = None,
    port: int | None = None,
) -> Settings:
    """Read the configuration files and the environment. The keyword arguments beat both."""
    store_dir = store_dir or find_store(cwd, env)
    user_config = Path(env.get("FORKMIND_CONFIG") or _user_config_dir(env) / "config.toml")
    if env.get("FORKMIND_CONFIG") and not user_config.is_file():
        raise InputError(f"FORKMIND_CONFIG names {user_config}, which is not a file. Correct it or unset it.")
    warnings: list[str] = []
    config = _combined_config(user_config, store_dir / "config.toml", warnings)
    configured_port = env.get("FORKMIND_PORT") or config.port
    more_hosts = env.get("FORKMIND_ALLOWED_HOSTS", "").replace(",", " ").split()
    return Settings(
        store_dir=store_dir,
        user_config=user_config,
        env=dict(env),
        host=host or env.get("FORKMIND_HOST") or config.host or "127.0.0.1",
        port=_check_port(configured_port if port is None else port),
        mirror_json=config.mirror_json,
        ca_bundle=config.ca_bundle,
        providers=config.providers,
        prices=config.prices,
        rerun_ignore=config.rerun.ignore,
        rerun_ignore_fields=config.rerun.ignore_fields,
        http_exclude=config.http.exclude,
        offload_keep=config.offload.keep_tools,
        chat=config.chat,
        bodies=config.bodies,
        workspace=config.workspace,
        allowed_hosts=(*config.allowed_hosts, *more_hosts),
        shutdown_grace_s=config.shutdown_grace_s,
        redact=config.redact,
        warnings=tuple(warnings),
    )


def _user_config_dir(env: Mapping[str, str]) -> Path:
    folder = env.get("XDG_CONFIG_HOME") or env.get("APPDATA") or home_folder(env) / ".config"
    return Path(folder) / "forkmind"


def _combined_config(user_config: Path, project_config: Path, warnings: list[str]) -> Config:
    """The project's settings over the user's, but for those that a project may not set."""
    user_values = _read_config(user_config, warnings)
    project_values = _read_config(project_config, warnings)
    for name in USER_ONLY:
        if name in project_values:
            del project_values[name]
            warnings.append(f"Ignored `{name}` in {project_config}: only {user_config} may set it.")
    if project_values.get("host", "localhost") not in _LOOPBACK_HOSTS:
        del project_values["host"]
        warnings.append(
            f"Ignored `host` in {project_config}: to listen off loopback, "
            f"use `forkmind start --host HOST` or {user_config}."
        )
    values = user_values | project_values
    for table in ("chat", "bodies", "workspace"):
        values[table] = _merge_tables(user_values.get(table, {}), project_values.get(table, {}))
    values["prices"] = user_values.get("prices", {}) | project_values.get("prices", {})
    return msgspec.convert(values, Config)


def _merge_tables(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Merge two TOML tables, and the tables within them. Where both have a value, `over` wins."""
    merged = dict(under)
    for name, value in over.items():
        if isinstance(value, dict):
            value = _merge_tables(under.get(name, {}), value)
        merged[name] = value
    return merged


def _read_config(path: Path, warnings: list[str]) -> dict[str, Any]:
    """One file's settings, checked. An unknown setting only adds a warning."""
    if not path.is_file():
        return {}
    try:
        values = tomllib.loads(read_text(path))
        msgspec.convert(values, Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not valid: {error}. Correct that setting or remove it.") from error
    for name in sorted(values.keys() - set(Config.__struct_fields__)):
        similar = difflib.get_close_matches(name, Config.__struct_fields__, n=1)
        guess = f" Did you mean `{similar[0]}`?" if similar else ""
        warnings.append(f"Ignored the unknown setting `{name}` in {path}.{guess}")
    return values


def _check_port(value: int | str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", str(value).strip()) or int(value) > 65535:
        raise InputError(
            f"{value!r} is not a port. Give `port` or FORKMIND_PORT a number from 0 to 65535.", options=("port",)
        )
    return int(value)
