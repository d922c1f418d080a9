"""The proxy that a process's marked tests share, so that a client made in one still works in the next.

Its store is a temporary one, and goes when the session ends.
"""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.environment import PLACEHOLDER_KEY, placeholder_keys, plan_redirection
from forkmind.capture.launch.inprocess import environment, provider_addresses, redirect_httpx, split_provider_url
from forkmind.errors import InputError
from forkmind.history.records import NewAttempt
from forkmind.providers.registry import Provider, Registry
from forkmind.pytest_plugin import clients
from forkmind.pytest_plugin.marked_test import MarkedTest
from forkmind.settings import load_settings
from forkmind.store.database import Database


class SessionProxy(Hook):
    def __init__(self, root: Path, stack: ExitStack, *, offline: bool) -> None:
        """It runs until `stack` is closed."""
        self.settings = load_settings(root, os.environ)
        self._offline = offline
        self._episode: MarkedTest | None = None
        self._owners: dict[Call, MarkedTest] = {}
        self._lent = False  # An unmarked test is using a client that a marked one made.
        plan, registry = plan_redirection(self.settings, root, None, None, offline=offline), Registry(self.settings)
        self._routes = plan.overrides = {"openai": registry.named("openai")} | plan.overrides
        self._routes_lock = threading.Lock()
        self._providers = provider_addresses(registry, self._routes.values())

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="forkmind-pytest-")))
        self.database = stack.enter_context(closing(Database(folder)))
        with self.database.write():  # Made now, so that no call waits for it.
            pass
        settings, run = replace(self.settings, store_dir=folder, mirror_json=False), new_run(None, [], str(root))
        self.url = stack.enter_context(embedded_proxy(settings, self.database, run, self._routes, [self])).url
        self._env = {
            name: value
            for name, value in plan.environment(self.url).items()
            if value not in (self.settings.env.get(name), PLACEHOLDER_KEY)
        }
        redirect_httpx(stack, self._detour)

    @contextmanager
    def playing(self, episode: MarkedTest) -> Iterator[None]:
        changes = self._env | (placeholder_keys(os.environ) if self._offline else {})
        with environment(changes), pytest.MonkeyPatch.context() as patch:
            if self._offline:
                clients.block(patch, self._providers, episode.complain)
            self._episode, self._lent = episode, False
            try:
                yield
            finally:
                self._episode = None

    async def before_send(self, call: Call) -> None:
        if episode := self._episode:
            self._owners[call] = episode
            await episode.before_send(call)
        else:
            self._refuse_stragglers()

    async def before_passing(self, method: str, path: str) -> None:
        if episode := self._episode:
            await episode.before_passing(method, path)
        else:
            self._refuse_stragglers()

    def _refuse_stragglers(self) -> None:
        if self._offline and not self._lent:
            raise InputError(
                "This client was made in an offline test, which is over. Mark this test with "
                "@pytest.mark.forkmind too, or give it a client of its own."
            )

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if episode := self._owners.pop(call, None):
            await episode.after_commit(call, attempt)

    def _detour(self, request: Any) -> str | None:
        if str(request.url).startswith(f"{self.url}/"):
            self._lent |= self._episode is None and threading.current_thread() is threading.main_thread()
            return str(request.url)
        found = split_provider_url(request, self._providers) if self._episode else None
        if found is None:
            return None
        base, rest = found
        with self._routes_lock:
            known = (name for name, one in self._routes.items() if (one.url, one.route) == (base, "exact"))
            name = next(known, f"client-{len(self._routes)}")
            self._routes.setdefault(name, Provider(name, base, route="exact"))
        return f"{self.url}/p/{name}{rest}"
