"""The pytest hooks that run marked tests behind the proxy. They are registered only if some test is marked."""

import os
import shlex
import warnings
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from forkmind.errors import ForkMindError, InputError
from forkmind.providers.sdks import keys_in
from forkmind.pytest_plugin.marked_test import MarkedTest
from forkmind.pytest_plugin.recording import recording_path
from forkmind.pytest_plugin.saving import save
from forkmind.pytest_plugin.session_proxy import SessionProxy
from forkmind.settings import Settings
from forkmind.timetravel.matching import Masks

_Phase = Generator[None, None, None]
_SHOWN_PROBLEMS = 3


def __tracebackhide__(error: pytest.ExceptionInfo[BaseException] | None) -> bool:
    """Keeps these hooks out of the user's tracebacks. pytest complains of a failure with no frame left."""
    return not (error and error.errisinstance(pytest.fail.Exception))


class Runner:
    """Follows each marked test through pytest's setup, call and teardown, and saves its recording at the end."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._offline = not config.getoption("forkmind_record")
        self._proxy: SessionProxy | None = None  # Started by the first marked test.
        self._proxy_error = ""  # Why it could not be started.
        self._basetemp: Path | None = None  # The folder above every `tmp_path`.
        self._test: MarkedTest | None = None
        self._test_is_passing = False  # No phase of it has failed or been skipped.
        self._session_cleanup = ExitStack()
        self._test_cleanup = ExitStack()
        config.add_cleanup(self._session_cleanup.close)
        config.add_cleanup(self._test_cleanup.close)

    def current(self) -> tuple[MarkedTest, str] | None:
        """The marked test that is running, and the proxy's URL."""
        if self._test and self._proxy:
            return self._test, self._proxy.url
        return None

    def _begin(self, item: pytest.Item) -> None:
        """Have the proxy serve this test."""
        if self._proxy is None:
            self._proxy = SessionProxy(self._config.rootpath, self._session_cleanup, offline=self._offline)
        test = self._marked_test_for(item)
        try:
            test.load(_masks(item, self._proxy.settings))
        except ForkMindError as error:
            test.load_error = str(error)  # Told later, since the test may yet be skipped.
        self._test_cleanup.enter_context(self._proxy.serving(test))
        self._test = test
        self._test_is_passing = True

    def _marked_test_for(self, item: pytest.Item) -> MarkedTest:
        cwd = self._config.invocation_params.dir
        file = item.path.relative_to(cwd) if item.path.is_relative_to(cwd) else item.path
        names = [node.name for node in item.listchain() if isinstance(node, pytest.Class | pytest.Item)]
        test_id = "::".join([str(file), *names])
        command = f"pytest --forkmind-record {shlex.quote(test_id)}"

        test = MarkedTest(recording_path(item.path, names), command, offline=self._offline)
        test.scrubber.add_folder("root", self._config.rootpath)
        test.scrubber.add_folder("home", Path.home())
        if self._basetemp:
            test.scrubber.add_folder("basetemp", self._basetemp)
        test.scrubber.add_secrets(keys_in(os.environ))
        return test

    def _checked(self) -> _Phase:
        """Wrap a phase, so that a problem fails it, whatever the user's code made of the error that it got."""
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            problems = self._take_problems()
            if not problems:
                raise
        else:
            problems = self._take_problems()
        if problems:
            shown = problems[:_SHOWN_PROBLEMS]
            if len(problems) > len(shown):
                shown.append(f"And {len(problems) - len(shown)} more.")
            raise _failure("\n\n".join(shown))

    def _take_problems(self) -> list[str]:
        return self._test.take_problems() if self._test else []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> _Phase:
        if item.get_closest_marker("forkmind"):
            try:
                self._begin(item)
            except ForkMindError as error:
                self._proxy_error = str(error)
        yield from self._checked()

    @pytest.hookimpl(specname="pytest_runtest_setup", tryfirst=True)
    def pytest_runtest_setup_without_proxy(self, item: pytest.Item) -> None:
        """Fail a marked test that has no proxy before any fixture, which could otherwise reach a provider."""
        if self._test is None and item.get_closest_marker("forkmind"):
            raise _failure(self._proxy_error)

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_call")
    def pytest_runtest_call_if_possible(self) -> None:
        if self._test and self._test.load_error:
            raise _failure(self._test.load_error)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> _Phase:
        yield from self._checked()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> _Phase:
        try:
            yield from self._checked()
            if self._test and self._test_is_passing and not self._config.getoption("setuponly", False):
                self._conclude(self._test, item)
        finally:
            self._test = None
            self._test_cleanup.close()

    def _conclude(self, test: MarkedTest, item: pytest.Item) -> None:
        """Save the recording of a test that has passed, or offline warn of calls that it did not make."""
        if test.offline:
            if test.unused:
                _warn(item, f"The test did not make {test.unused} of the calls in {test.path}.")
            return
        try:
            save(test.path, test.attempts(), test.scrubber, test.variables, test.other_calls())
        except ForkMindError as error:
            raise _failure(str(error)) from None
        if test.unrecorded:
            _warn(item, f"{test.unrecorded[0]} is not recorded, and will fail offline. Stub that call.")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        failed_as_expected = report.when == "call" and hasattr(report, "wasxfail")
        if self._test and not report.passed and not failed_as_expected:
            self._test_is_passing = False
            if report.failed and not self._offline:
                report.sections.append(("forkmind", f"The test failed, so {self._test.path} was not written."))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        """Refuse model calls from a fixture that tests share, and learn the names of temporary folders."""
        test = self._test
        calls_before = test.calls_begun if test else 0
        try:
            value = yield
        finally:
            if test and test.calls_begun > calls_before and fixturedef.scope != "function":
                test.take_problems()  # Its misses only follow from this.
                test.report_problem(
                    f"The {fixturedef.scope}-scoped fixture `{fixturedef.argname}` calls a model, so the call would "
                    "belong to whichever test ran first. Make the call in a function-scoped fixture."
                )
        if isinstance(value, pytest.TempPathFactory):
            self._basetemp = value.getbasetemp()
            if test:
                test.scrubber.add_folder("basetemp", self._basetemp)
        elif test and fixturedef.argname == "tmp_path" and isinstance(value, Path):
            test.scrubber.add_folder("tmp_path", value)
        return value


def _warn(item: pytest.Item, message: str) -> None:
    line_number = (item.location[1] or 0) + 1
    warnings.warn_explicit(message, pytest.PytestWarning, str(item.path), line_number)


def _failure(message: str) -> BaseException:
    return pytest.fail.Exception(f"ForkMind: {message}", pytrace=False)


def _masks(item: pytest.Item, settings: Settings) -> Masks:
    """What may differ from the recording: the masks of the settings and of every marker, the module's included."""
    masks = {"ignore": list(settings.rerun_ignore), "ignore_fields": list(settings.rerun_ignore_fields)}
    for marker in item.iter_markers("forkmind"):
        if marker.args or marker.kwargs.keys() - masks.keys():
            raise InputError("@pytest.mark.forkmind takes only `ignore=` and `ignore_fields=`. Correct the marker.")
        for name, argument in marker.kwargs.items():
            values = [argument] if isinstance(argument, str) else argument
            if not isinstance(values, list | tuple) or not all(isinstance(value, str) for value in values):
                raise InputError(f"`{name}` of @pytest.mark.forkmind is {argument!r}. Give a string or a list of them.")
            masks[name] += values
    return Masks(masks["ignore"], masks["ignore_fields"])
