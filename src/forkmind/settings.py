"""Settings, gathered once by a surface and passed down.

Flags beat the environment, which beats the project's config.toml, which beats the user's.
"""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from forkmind.configuration import USER_ONLY, ChatConfig, Config, ProviderConfig
from forkmind.errors import InputError
from forkmind.files import read_text

STORE_NAME = ".forkmind"
SHORTEST_SECRET = 8

_SECRET_WORD = r"(?:(?:api|access|account|private|secret)[-_]?keys?|token|secret|passw(?:or)?d|passphrase)"


@dataclass(frozen=True)
class Settings:
    store_dir: Path
    user_config: Path
    env: Mapping[str, str] = field(repr=False)
    host: str
    port: int
    mirror_json: bool
    ca_bundle: str | None
    providers: Mapping[str, ProviderConfig]
    rerun_ignore: tuple[str, ...]
    rerun_ignore_fields: tuple[str, ...]
    chat: ChatConfig
    allowed_hosts: tuple[str, ...]
    shutdown_grace_s: int
    redact: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def database_url(self) -> str | None:
        return self.env.get("FORKMIND_DATABASE_URL") or None

    @property
    def token(self) -> str | None:
        """One that the user has set."""
        return self.env.get("FORKMIND_TOKEN", "").strip() or None

    @property
    def secrets(self) -> dict[str, str]:
        """The values in the environment that are keys, tokens or passwords, each with its variable."""
        keys = {provider.key_env for provider in self.providers.values()}
        long = {name: value for name, value in self.env.items() if len(value) >= SHORTEST_SECRET}
        return {value: name for name, value in long.items() if name in keys or _is_secret(name, value)}

    @property
    def token_file(self) -> Path:
        return _user_config_path({**self.env, "FORKMIND_CONFIG": ""}).with_name("token")

    @property
    def key_dir(self) -> Path:
        home = Path(self.env.get("HOME") or Path.home())
        return Path(self.env.get("FORKMIND_KEY_DIR") or home / ".forkmind-keys").expanduser().absolute()


def _is_secret(name: str, value: str) -> bool:
    if re.search(rf"(?i)(?:{_SECRET_WORD}|_pass)$", name):
        return True
    if value.startswith("/"):  # As TOKEN_FILE and SSH_KEY are.
        return False
    is_words = re.fullmatch(r"[A-Za-z_.-]{,19}", value)  # As SORT_KEY is.
    return bool(re.search(rf"(?i)(?:^|_)(?:{_SECRET_WORD}{'' if is_words else '|key'})(?:_|$)", name))


def find_store(cwd: Path, env: Mapping[str, str]) -> Path:
    """FORKMIND_DIR, else the nearest .forkmind/ at or above `cwd`, else a new one in `cwd`."""
    if env.get("FORKMIND_DIR"):
        return cwd / Path(env["FORKMIND_DIR"]).expanduser()
    for folder in (cwd, *cwd.parents):
        if (folder / STORE_NAME).is_dir():
            return folder / STORE_NAME
    return cwd / STORE_NAME


def store_at(path: Path) -> Path:
    """A path names either a store or the project folder that holds one."""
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
    store_dir = store_dir or find_store(cwd, env)
    user_config = _user_config_path(env)
    project_config = store_dir / "config.toml"
    warnings: list[str] = []
    if env.get("FORKMIND_CONFIG") and not user_config.is_file():
        raise InputError(f"FORKMIND_CONFIG names {user_config}, which is not a file. Correct it or unset it.")
    user_values = _read_config(user_config, warnings)
    project_values = _read_config(project_config, warnings)
    for name in USER_ONLY:
        if project_values.pop(name, None) is not None:
            warnings.append(f"Ignored `{name}` in {project_config}: only {user_config} may set it.")
    if project_values.get("host", "localhost") not in ("localhost", "127.0.0.1", "::1"):
        del project_values["host"]
        warnings.append(f"Ignored `host` in {project_config}: to listen off loopback, use --host or {user_config}.")
    chat = _merged(user_values.get("chat", {}), project_values.get("chat", {}))
    config = msgspec.convert(user_values | project_values | {"chat": chat}, Config)
    return Settings(
        store_dir=store_dir,
        user_config=user_config,
        env=dict(env),
        host=host or env.get("FORKMIND_HOST") or config.host or "127.0.0.1",
        port=_port(port if port is not None else env.get("FORKMIND_PORT") or config.port),
        mirror_json=config.mirror_json,
        ca_bundle=config.ca_bundle,
        providers=config.providers,
        rerun_ignore=config.rerun.ignore,
        rerun_ignore_fields=config.rerun.ignore_fields,
        chat=config.chat,
        allowed_hosts=(*config.allowed_hosts, *env.get("FORKMIND_ALLOWED_HOSTS", "").replace(",", " ").split()),
        shutdown_grace_s=config.shutdown_grace_s,
        redact=config.redact,
        warnings=tuple(warnings),
    )


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return under | {k: _merged(under.get(k, {}), v) if isinstance(v, dict) else v for k, v in over.items()}


def _user_config_path(env: Mapping[str, str]) -> Path:
    if env.get("FORKMIND_CONFIG"):
        return Path(env["FORKMIND_CONFIG"])
    folder = env.get("XDG_CONFIG_HOME") or env.get("APPDATA")
    return Path(folder or Path(env.get("HOME") or Path.home()) / ".config") / "forkmind" / "config.toml"


def _read_config(path: Path, warnings: list[str]) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        values = tomllib.loads(read_text(path))
        msgspec.convert(values, Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not valid: {error}. Correct that setting or remove it.") from error
    for name in sorted(values.keys() - set(Config.__struct_fields__)):
        close = difflib.get_close_matches(name, Config.__struct_fields__, n=1)
        guess = f" Did you mean `{close[0]}`?" if close else ""
        warnings.append(f"Ignored the unknown setting `{name}` in {path}.{guess}")
    return values


def _port(value: int | str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", str(value).strip()) or int(value) > 65535:
        raise InputError(f"{value!r} is not a port. Give --port, FORKMIND_PORT or `port` a number from 0 to 65535.")
    return int(value)
