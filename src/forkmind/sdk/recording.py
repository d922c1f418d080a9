"""`with forkmind.record():`, a run inside this process."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.environment import placeholder_keys
from forkmind.capture.launch.inprocess import environment, provider_addresses, redirect_httpx, split_provider_url
from forkmind.errors import InputError
from forkmind.history.files.opening import open_database
from forkmind.history.read.runs import steps_of
from forkmind.history.records import RunRecord
from forkmind.providers.credentials import KEY_HEADERS
from forkmind.providers.registry import BUILT_IN, Provider, Registry
from forkmind.providers.urls import origin, same_server, split_token
from forkmind.sdk.client_wrappers import proxy_url
from forkmind.settings import Settings, load_settings, store_at
from forkmind.store.database import Database
from forkmind.wire.dialects import dialect_named

_ACTIVE = "FORKMIND_RUN"


class Recorded:
    """A run that `record` makes. `url` is its proxy, for clients that are not redirected by themselves."""

    def __init__(self, settings: Settings, run_id: str, name: str | None, url: str) -> None:
        self._settings, self.id, self.name, self.url = settings, run_id, name, url

    @property
    def nodes(self) -> list[str]:
        """The id of each call's node so far, in order."""
        with (
            closing(Database(self._settings.store_dir, self._settings.database_url)) as database,
            database.read() as connection,
        ):
            return [node.id for node, _ in steps_of(connection, self.id)]

    def __repr__(self) -> str:
        return f"Recorded(id={self.id!r}, name={self.name!r})"


class _Routes:
    """Gives each base URL that a client uses a path on the proxy."""

    def __init__(self, settings: Settings, provider: str | None, upstream: str | None) -> None:
        if provider is not None and upstream is not None:
            raise InputError("`provider` and `upstream` both say where calls go. Give one of them.")
        self._settings, self._registry = settings, Registry(settings)
        self._swaps_keys = provider is not None
        self.chosen = (
            self._registry.named(provider)
            if provider
            else self._registry.at(upstream, "`upstream`", "openai")
            if upstream
            else None
        )
        self.overrides: dict[str, Provider] = dict.fromkeys(("openai", "anthropic"), self.chosen) if self.chosen else {}
        self._addresses, self._usual_proxy = provider_addresses(self._registry, ()), proxy_url(settings)
        self._lock = threading.Lock()
        self.url = ""

    def detour(self, request: Any) -> str | None:
        if not (found := split_provider_url(request, self._addresses)):
            return None
        (base, rest), whole = found, split_token(request.url.raw_path.decode("ascii"))[1]
        usual = next((one for one in BUILT_IN[:2] if origin(one.url) == origin(base)), None)
        at_proxy = same_server(base, self.url) or same_server(base, self._usual_proxy)
        if self.chosen:
            default = self._registry.named("anthropic" if "anthropic-version" in request.headers else "openai").url
            plain = at_proxy and not whole.startswith("/p/")
            meant = request.headers.pop("x-forkmind-upstream", None) or (default if plain else base)
            self._swap_key(request, self.chosen, meant)
        if at_proxy:
            return f"{self.url}{whole}"
        if usual:
            return f"{self.url}/p/{usual.name}{whole}"
        route = self.chosen or self._registry.at(base, "The client's base URL", "openai", exact=True)
        with self._lock:
            name = next((name for name, one in self.overrides.items() if one == route), f"client-{len(self.overrides)}")
            self.overrides[name] = route
        return f"{self.url}/p/{name}{rest}"

    def _swap_key(self, request: Any, chosen: Provider, base: str) -> None:
        """A key that was meant for one provider does not go to another."""
        own = [chosen.url, *(one.url for one in BUILT_IN if one.name == chosen.name)]
        if self._swaps_keys and origin(base) not in map(origin, own):
            dialect = dialect_named("messages" if "anthropic-version" in request.headers else "chat")
            for name in KEY_HEADERS:
                request.headers.pop(name, None)
            request.headers.update(
                dict(dialect.key_headers(self._settings.env.get(chosen.key_env or ""), chosen.url, ""))
            )


@contextmanager
def _own_run(settings: Settings, name: str | None, routes: _Routes) -> Iterator[tuple[Recorded, RunRecord]]:
    run = new_run(name, [], str(Path.cwd()))
    with ExitStack() as stack:
        database = stack.enter_context(closing(open_database(settings, to_record=True)))
        routes.url = stack.enter_context(embedded_proxy(settings, database, run, routes.overrides)).url
        stack.enter_context(environment(placeholder_keys(os.environ) if routes.chosen else {}))
        redirect_httpx(stack, routes.detour)
        yield Recorded(settings, run.id, name, routes.url), run
        run.exit_code = run.exit_code or 0


class _Blocks:
    """httpx is redirected for the whole process, so blocks that overlap share a run, which ends with the last."""

    def __init__(self) -> None:
        self.lock, self.count, self.stack = threading.Lock(), 0, ExitStack()
        self.current: tuple[Recorded, RunRecord] | None = None

    def leave(self) -> None:
        with self.lock:
            self.count -= 1
            if not self.count:
                self.current = None
                self.stack.close()


_BLOCKS = _Blocks()


@contextmanager
def record(
    name: str | None = None,
    *,
    provider: str | None = None,
    upstream: str | None = None,
    path: str | os.PathLike[str] | None = None,
) -> Iterator[Recorded]:
    """Record this process's model calls as a run. Within a run already, the block is part of that one."""
    settings = load_settings(Path.cwd(), os.environ, store_dir=None if path is None else store_at(Path(path)))
    outer = settings.env.get(_ACTIVE)
    with _BLOCKS.lock:
        if (outer or _BLOCKS.current) and (provider or upstream or path):
            raise InputError(
                "This process is already being recorded, and that run decides where calls go. "
                "Leave out `provider`, `upstream` and `path`."
            )
        if not outer:
            opened = _BLOCKS.current or _BLOCKS.stack.enter_context(
                _own_run(settings, name, _Routes(settings, provider, upstream))
            )
            _BLOCKS.current, _BLOCKS.count = opened, _BLOCKS.count + 1
    if outer:
        yield Recorded(settings, outer, name, proxy_url(settings))
        return
    recorded, run = opened
    try:
        yield recorded
    except BaseException:
        run.exit_code = 1
        raise
    finally:
        _BLOCKS.leave()
