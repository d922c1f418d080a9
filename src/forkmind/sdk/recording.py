"""`with forkmind.record():`, a run inside this process."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from forkmind.capture.launch.boto import redirect_boto
from forkmind.capture.launch.companions import Launch, accompanied, hooks_of
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.inprocess import RequestRedirector, redirect_httpx, temporary_variables
from forkmind.capture.launch.routes import Routes, choose_provider, find_proxy
from forkmind.capture.launch.workspace_companion import workspace_companions
from forkmind.capture.launch.written_urls import ModelCalls
from forkmind.errors import InputError
from forkmind.history.files.opening import open_database
from forkmind.history.read.runs import steps_of
from forkmind.history.records import OffloadOptions, RunRecord
from forkmind.offload.hook import offload_companions
from forkmind.offload.policy import offload_options
from forkmind.providers.registry import Registry
from forkmind.providers.sdks import DEFAULT_SDKS, OPENAI_SDK, placeholder_keys
from forkmind.settings import Settings, load_settings, store_at
from forkmind.store.database import Database


class Recorded:
    """A run that `record` makes. `url` is its proxy, for clients that are not redirected by themselves."""

    def __init__(self, settings: Settings, run_id: str, name: str | None, url: str) -> None:
        self._settings = settings
        self.id = run_id
        self.name = name
        self.url = url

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


class _OpenRun(NamedTuple):
    """A run in progress, as the user sees it and as it will be stored."""

    recorded: Recorded
    record: RunRecord


@contextmanager
def _open_run(
    settings: Settings,
    name: str | None,
    provider: str | None,
    upstream: str | None,
    workspace: Path | bool,
    offload: OffloadOptions | None,
) -> Iterator[_OpenRun]:
    """Start a proxy, and send this process's model calls through it during the block."""
    routes = Routes()
    if chosen := choose_provider(Registry(settings), provider or None, upstream or None, OPENAI_SDK):
        for sdk in DEFAULT_SDKS:
            routes.choose(sdk, chosen)
    redirector = RequestRedirector(settings, routes)
    cwd = Path.cwd()
    run = new_run(name, [], str(cwd))
    with ExitStack() as stack:
        database = stack.enter_context(closing(open_database(settings, to_record=True)))
        companions = [*workspace_companions(settings, database, cwd, workspace), *offload_companions(settings, offload)]
        proxy = stack.enter_context(embedded_proxy(settings, database, run, routes.overrides, hooks_of(companions)))
        stack.enter_context(accompanied(Launch(run=run, command=[], env={}, cwd=cwd), proxy, companions))
        if chosen:
            stack.enter_context(temporary_variables(placeholder_keys(os.environ)))
        redirect_httpx(stack, lambda request: redirector.redirect(request, proxy.url))
        redirect_boto(stack, ModelCalls(settings, routes, settings.env), proxy.url)
        yield _OpenRun(Recorded(settings, run.id, name, proxy.url), run)
        if run.exit_code is None:
            run.exit_code = 0


class _SharedRun:
    """The run that overlapping blocks share, since httpx is redirected for the whole process. It ends with the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._run: _OpenRun | None = None
        self._open_blocks = 0

    def enter(self, new: AbstractContextManager[_OpenRun], *, has_options: bool) -> _OpenRun:
        """Join the run, or start the `new` one if this is the first block."""
        with self._lock:
            if self._run is None:
                self._run = self._stack.enter_context(new)
            elif has_options:
                raise _already_recorded()
            self._open_blocks += 1
            return self._run

    def leave(self) -> None:
        with self._lock:
            self._open_blocks -= 1
            if self._open_blocks == 0:
                self._run = None
                self._stack.close()


_SHARED_RUN = _SharedRun()


def _already_recorded() -> InputError:
    return InputError(
        "This process is already being recorded, and that run decides where calls go. "
        "Leave out `provider`, `upstream`, `path`, `workspace` and offloading."
    )


@contextmanager
def record(
    name: str | None = None,
    *,
    provider: str | None = None,
    upstream: str | None = None,
    path: str | os.PathLike[str] | None = None,
    workspace: str | os.PathLike[str] | bool = False,
    offload: bool = False,
    offload_at: int | None = None,
    offload_keep: Sequence[str] = (),
) -> Iterator[Recorded]:
    """Record this process's model calls as a run. Within a run already, the block is part of that one.

    `workspace` also records a folder's files. True means the git work tree, or else the current folder.
    `offload` moves old tool results into capsules, from half the model's window on or from `offload_at` tokens.
    It leaves alone the tools in `offload_keep`.
    """
    store_dir = None if path is None else store_at(Path(path))
    settings = load_settings(Path.cwd(), os.environ, store_dir=store_dir)
    offloading = offload_options(settings, offload, offload_at, offload_keep)
    has_options = any((provider, upstream, path, workspace, offloading))

    if outer_run_id := settings.env.get("FORKMIND_RUN"):  # ForkMind started this program.
        if has_options:
            raise _already_recorded()
        yield Recorded(settings, outer_run_id, name, find_proxy(settings))
        return

    folder = workspace if isinstance(workspace, bool) else Path(workspace)
    run = _SHARED_RUN.enter(_open_run(settings, name, provider, upstream, folder, offloading), has_options=has_options)
    try:
        yield run.recorded
    except BaseException:
        run.record.exit_code = 1
        raise
    finally:
        _SHARED_RUN.leave()
