"""The checks that `forkmind doctor` makes. They change nothing and contact no provider.

The command itself is in `store.py`. It imports this module when it runs, because the checks need heavy libraries.
"""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal

from forkmind._version import __version__
from forkmind.capture.proxy.serving import listen
from forkmind.cli.render.remedies import with_flags
from forkmind.cli.render.wording import count
from forkmind.errors import ForkMindError
from forkmind.history.files.spool import spooled, waiting_for_another
from forkmind.history.maintenance.verify import verify
from forkmind.history.models import Model
from forkmind.history.read.listing import Where
from forkmind.history.read.stats import stats
from forkmind.livebranch.workspaces import why_not_overlay
from forkmind.providers.network import Network
from forkmind.providers.registry import BUILT_IN, DEFAULT_PROVIDERS, Registry
from forkmind.providers.urls import is_loopback, without_secrets
from forkmind.settings import Settings
from forkmind.store.database import Database, engine_version

Status = Literal["ok", "warn", "fail"]
_CheckResults = Iterator[tuple[Status, str]]  # Each with its detail.

_LOW_SPACE_BYTES = 200 << 20


class Finding(Model, frozen=True):
    """One line of the doctor's report."""

    name: str
    status: Status
    detail: str


def run_checks(load_settings: Callable[[], Settings]) -> Iterator[Finding]:
    """Make every check. One that fails does not stop the others, but they all need the settings."""
    yield Finding("version", "ok", f"forkmind {__version__}, Python {platform.python_version()}")
    try:
        settings = load_settings()
    except ForkMindError as error:
        yield Finding("settings", "fail", with_flags(error))
        return
    for warning in settings.warnings:
        yield Finding("settings", "warn", warning)

    checks = {
        "store": _check_store,
        "disk": _check_disk,
        "port": _check_port,
        "provider": _check_providers,
        "network": _check_network,
        "live": _check_live_branches,
    }
    for name, check in checks.items():
        try:
            for status, detail in check(settings):
                yield Finding(name, status, detail)
        except ForkMindError as error:
            yield Finding(name, "fail", with_flags(error))


def _check_store(settings: Settings) -> _CheckResults:
    if not settings.database_url:
        yield "ok", engine_version()
    with closing(Database(settings.store_dir, settings.database_url)) as database:
        if database.exists:
            yield _check_database(database)
        else:
            yield "ok", f"{database.folder} gets its database on the first write"
        for warning in (database.passed_over, waiting_for_another(database)):
            if warning:
                yield "warn", warning
        spool_files = spooled(database)
        if spool_files:
            folder = spool_files[0].parent
            yield "warn", f"{len(spool_files)} records wait in {folder}. Any other command stores them."


def _check_database(database: Database) -> tuple[Status, str]:
    """Read a SQLite file back whole. PostgreSQL looks after its own pages, and may be large and far away."""
    if not database.is_remote:
        problems = verify(database, adopt=False).problems
        if problems:
            return "fail", f"{problems[-1]} `forkmind verify` lists what is wrong."
    nodes = stats(database, Where()).nodes
    return "ok", f"{database.engine.name} holds {count(nodes, 'node')}"


def _check_disk(settings: Settings) -> _CheckResults:
    """Look at the store's folder or, until that exists, at the nearest one above it."""
    folder = settings.store_dir
    while not folder.exists() and folder != folder.parent:
        folder = folder.parent
    free_bytes = shutil.disk_usage(folder).free
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield "fail", f"{folder} is not a writable folder. Change its permissions, or set FORKMIND_DIR."
    elif free_bytes < _LOW_SPACE_BYTES:
        status: Status = "warn" if free_bytes else "fail"
        yield status, f"Only {free_bytes / 1e6:,.0f} MB are free. Make room, or set FORKMIND_DIR."
    else:
        yield "ok", f"{free_bytes / 1e9:,.1f} GB free"


def _check_port(settings: Settings) -> _CheckResults:
    host = settings.host
    if not is_loopback(host):
        yield "warn", f"{host} is not loopback. It needs the token, and has no TLS: put a reverse proxy in front."
    try:
        listen(host, settings.port).close()
    except ForkMindError as error:
        yield "warn", with_flags(error)
    else:
        yield "ok", f"{host}:{settings.port} is free for `forkmind start`"


def _check_providers(settings: Settings) -> _CheckResults:
    """List OpenAI, Anthropic, the providers that the user has configured, and any other that has a key."""
    other_built_ins = [provider for provider in BUILT_IN if provider not in DEFAULT_PROVIDERS]
    for provider in Registry(settings).providers:
        has_key = bool(settings.env.get(provider.key_env or ""))
        if provider in other_built_ins and not has_key:
            continue
        detail = f"{provider.name} is {provider.upstream}"
        if provider.key_env:
            detail += f", {provider.key_env} is {'set' if has_key else 'not set'}"
        yield "ok", detail


def _check_network(settings: Settings) -> _CheckResults:
    network = Network(settings)
    proxy = network.proxy_for(Registry(settings).named("openai"))
    if proxy and not proxy.startswith(("http://", "https://")):
        yield "fail", f"{without_secrets(proxy)} is not an HTTP proxy. Set HTTPS_PROXY to one."
    route = f"through {without_secrets(proxy)}" if proxy else "direct"
    authorities = network.tls.cert_store_stats()["x509_ca"]
    yield "ok", f"{route}, trusting {authorities} certificate authorities"


def _check_live_branches(settings: Settings) -> _CheckResults:
    if not hasattr(os, "fork"):
        yield "warn", "Live branches need fork(2), which this system lacks. Use WSL for them."
    elif reason := why_not_overlay(settings.env):
        yield "ok", f"children's workspaces are plain copies at another path ({reason})"
    else:
        yield "ok", "children's workspaces are copy-on-write overlays at the same path"
