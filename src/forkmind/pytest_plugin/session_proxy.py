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
from forkmind.capture.launch.boto import leave_unsigned, redirect_boto
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.environment import plan_redirection
from forkmind.capture.launch.inprocess import (
    RequestRedirector,
    is_from_ollamas_client,
    redirect_httpx,
    temporary_variables,
)
from forkmind.capture.launch.ollama import OLLAMA_VARIABLES
from forkmind.capture.launch.written_urls import ModelCalls
from forkmind.capture.other_call import OtherCall
from forkmind.errors import InputError
from forkmind.history.records import NewAttempt
from forkmind.providers.sdks import PLACEHOLDER_KEY, placeholder_keys
from forkmind.pytest_plugin.clients import block_providers
from forkmind.pytest_plugin.marked_test import MarkedTest
from forkmind.settings import load_settings
from forkmind.store.database import Database


class SessionProxy(Hook):
    """A proxy that hands each call to the marked test that is running. It runs until `stack` is closed."""

    def __init__(self, root: Path, stack: ExitStack, *, offline: bool) -> None:
        self.settings = load_settings(root, os.environ)
        self._offline = offline
        self._test: MarkedTest | None = None
        self._test_of_call: dict[Call | OtherCall, MarkedTest] = {}  # A call may end after its test has.
        self._used_by_unmarked_test = False  # An unmarked test is using a client that a marked one made.
        plan = plan_redirection(self.settings, root, provider=None, upstream=None, offline=offline)
        self._redirector = RequestRedirector(self.settings, plan.routes, keep_urls=True)

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="forkmind-pytest-")))
        database = stack.enter_context(closing(Database(folder)))
        with database.write():  # Creates the store now, so that no call waits for that.
            pass
        settings = replace(self.settings, store_dir=folder, mirror_json=False)
        run = new_run(None, [], str(root))
        proxy = stack.enter_context(embedded_proxy(settings, database, run, plan.overrides, hooks=[self]))
        self.url = proxy.url

        # Only what the plan changes. Placeholder keys are chosen for each test, since a test may set a key.
        self._variables = {
            name: value
            for name, value in plan.environment(self.url).items()
            if value not in (self.settings.env.get(name), PLACEHOLDER_KEY)
        }
        redirect_httpx(stack, self._detour)
        model_calls = ModelCalls(self.settings, plan.routes, plan.env)
        redirect_boto(stack, model_calls, self.url, is_wanted=lambda: self._test is not None)

    @contextmanager
    def serving(self, test: MarkedTest) -> Iterator[None]:
        """During the block, the process's model calls belong to this test."""
        left_alone = OLLAMA_VARIABLES if test.leaves_ollama_alone else ()
        variables = {name: value for name, value in self._variables.items() if name not in left_alone}
        if self._offline:
            variables |= placeholder_keys(os.environ)
            variables |= {name: PLACEHOLDER_KEY for name in test.variables if name not in os.environ}
        with temporary_variables(variables), pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
            if self._offline:
                leave_unsigned(stack)
                block_providers(patch, self._redirector.provider_addresses, test.report_problem)
            self._test = test
            self._used_by_unmarked_test = False
            try:
                yield
            finally:
                self._test = None

    async def before_send(self, call: Call) -> None:
        if test := self._test:
            self._test_of_call[call] = test
            await test.before_send(call)
        else:
            self._refuse_late_call()

    async def before_other(self, call: OtherCall) -> None:
        if test := self._test:
            self._test_of_call[call] = test
            await test.before_other(call)
        else:
            self._refuse_late_call()

    async def after_other(self, call: OtherCall) -> None:
        if test := self._test_of_call.pop(call, None):
            await test.after_other(call)

    async def before_passing(self, method: str, path: str) -> None:
        if test := self._test:
            await test.before_passing(method, path)
        else:
            self._refuse_late_call()

    def _refuse_late_call(self) -> None:
        """A thread that outlives its offline test must not reach a provider."""
        if self._offline and not self._used_by_unmarked_test:
            raise InputError(
                "This client was made in an offline test, which is over. Mark this test with "
                "@pytest.mark.forkmind too, or give it a client of its own."
            )

    async def after_placing(self, call: Call, attempt: NewAttempt) -> None:
        if test := self._test_of_call.get(call):
            await test.after_placing(call, attempt)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if test := self._test_of_call.pop(call, None):
            await test.after_commit(call, attempt)

    def _detour(self, request: Any) -> str | None:
        url = str(request.url)
        if url.startswith(f"{self.url}/"):
            if self._test is None and threading.current_thread() is threading.main_thread():
                self._used_by_unmarked_test = True
            return url  # Still a detour, so that it takes no HTTP proxy and no earlier test's connection.
        if self._test is None:
            return None
        if self._test.leaves_ollama_alone and is_from_ollamas_client(request):
            return None
        return self._redirector.redirect(request, self.url)
