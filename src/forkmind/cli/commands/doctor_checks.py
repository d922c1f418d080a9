"""What `forkmind doctor` looks at. It changes nothing and contacts no provider."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal

from forkmind._version import __version__
from forkmind.capture.proxy.serving import listen
from forkmind.cli.render.terminal import count
from forkmind.errors import ForkMindError
from forkmind.history.files.spool import spooled, waiting_for_another
from forkmind.history.models import Model
from forkmind.history.read.listing import Where
from forkmind.history.read.stats import stats
from forkmind.livebranch.workspaces import why_not_overlay
from forkmind.providers.network import Network
from forkmind.providers.registry import BUILT_IN, Registry
from forkmind.providers.urls import is_loopback, without_secrets
from forkmind.settings import Settings
from forkmind.store.database import Database, engine_version

Status = Literal["ok", "warn", "fail"]

_LOW_SPACE_BYTES = 200 << 20


class Finding(Model, frozen=True):
    name: str
    status: Status
    detail: str


def examine(load: Callable[[], Settings]) -> Iterator[Finding]:
    yield Finding("version", "ok", f"forkmind {__version__}, Python {platform.python_version()}")
    try:
        settings = load()
    except ForkMindError as error:
        yield Finding("settings", "fail", str(error))
        return
    yield from (Finding("settings", "warn", warning) for warning in settings.warnings)
    for name, check in {
        "store": _store,
        "disk": _disk,
        "port": _port,
        "provider": _providers,
        "network": _network,
        "live": _live,
    }.items():
        try:
            for status, detail in check(settings):
                yield Finding(name, status, detail)
        except ForkMindError as error:
            yield Finding(name, "fail", str(error))


def _store(settings: Settings) -> Iterator[tuple[Status, str]]:
    if not settings.database_url:
        yield "ok", engine_version()
    with closing(Database(settings.store_dir, settings.database_url)) as database:
        if database.exists:
            yield "ok", f"{database.engine.name} holds {count(stats(database, Where()).nodes, 'node')}"
        else:
            yield "ok", f"{database.folder} gets its database on the first write"
        yield from (("warn", said) for said in (database.passed_over, waiting_for_another(database)) if said)
        if waiting := spooled(database):
            yield ("warn", f"{len(waiting)} records wait in {waiting[0].parent}. Any other command stores them.")


def _disk(settings: Settings) -> Iterator[tuple[Status, str]]:
    folder = next(path for path in (settings.store_dir, *settings.store_dir.parents) if path.exists())
    free = shutil.disk_usage(folder).free
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield "fail", f"{folder} is not a writable folder. Change its permissions, or set FORKMIND_DIR."
    elif free < _LOW_SPACE_BYTES:
        yield ("warn" if free else "fail", f"Only {free / 1e6:,.0f} MB are free. Make room, or set FORKMIND_DIR.")
    else:
        yield "ok", f"{free / 1e9:,.1f} GB free"


def _port(settings: Settings) -> Iterator[tuple[Status, str]]:
    if not is_loopback(settings.host):
        yield (
            "warn",
            f"{settings.host} is not loopback. It needs the token, and has no TLS: put a reverse proxy in front.",
        )
    try:
        listen(settings.host, settings.port).close()
    except ForkMindError as error:
        yield "warn", str(error)
    else:
        yield "ok", f"{settings.host}:{settings.port} is free for `forkmind start`"


def _providers(settings: Settings) -> Iterator[tuple[Status, str]]:
    for provider in Registry(settings).providers:
        has_key = bool(settings.env.get(provider.key_env or ""))
        if has_key or provider not in BUILT_IN[2:]:
            key = f", {provider.key_env} is {'set' if has_key else 'not set'}" if provider.key_env else ""
            yield "ok", f"{provider.name} is {provider.upstream}{key}"


def _network(settings: Settings) -> Iterator[tuple[Status, str]]:
    network = Network(settings)
    proxy = network.proxy_for(Registry(settings).named("openai"))
    if proxy and not proxy.startswith(("http://", "https://")):
        yield "fail", f"{without_secrets(proxy)} is not an HTTP proxy. Set HTTPS_PROXY to one."
    route = f"through {without_secrets(proxy)}" if proxy else "direct"
    yield "ok", f"{route}, trusting {network.tls.cert_store_stats()['x509_ca']} certificate authorities"


def _live(settings: Settings) -> Iterator[tuple[Status, str]]:
    if not hasattr(os, "fork"):
        yield "warn", "Live branches need fork(2), which this system lacks. Use WSL for them."
    elif reason := why_not_overlay(settings.env):
        yield "ok", f"children's workspaces are plain copies at another path ({reason})"
    else:
        yield "ok", "children's workspaces are copy-on-write overlays at the same path"
