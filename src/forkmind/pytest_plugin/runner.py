"""The hooks that put marked tests on the stage. Registered only in a session that has such a test."""

import os
import shlex
import warnings
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from forkmind.capture.launch.environment import keys_in
from forkmind.errors import ForkMindError, InputError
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
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._offline = not config.getoption("forkmind_record")
        self._session, self._test = ExitStack(), ExitStack()
        self._stage: SessionProxy | None = None
        self._episode: MarkedTest | None = None
        self._temporary: Path | None = None
        self._sound = False  # No phase of this test has failed or been skipped.
        self._refusal = ""  # Why the stage could not be set up.
        config.add_cleanup(self._session.close)
        config.add_cleanup(self._test.close)

    def current(self) -> tuple[MarkedTest, str] | None:
        """The marked test that is running, and the proxy's URL."""
        return (self._episode, self._stage.url) if self._episode and self._stage else None

    def _begin(self, item: pytest.Item) -> None:
        root, cwd = self._config.rootpath, self._config.invocation_params.dir
        if self._stage is None:
            self._stage = SessionProxy(root, self._session, offline=self._offline)
        names = [node.name for node in item.listchain() if isinstance(node, pytest.Class | pytest.Item)]
        test = "::".join([str(item.path.relative_to(cwd) if item.path.is_relative_to(cwd) else item.path), *names])
        command = f"pytest --forkmind-record {shlex.quote(test)}"
        episode = MarkedTest(recording_path(item.path, names), command, offline=self._offline)
        for name, folder in (("root", root), ("home", Path.home()), ("basetemp", self._temporary)):
            if folder:
                episode.places.add_folder(name, folder)
        episode.places.add_secrets(keys_in(os.environ))
        try:
            episode.load(_masks(item, self._stage.settings))
        except ForkMindError as error:
            episode.obstacle = str(error)  # Told later, since the test may yet be skipped.
        self._test.enter_context(self._stage.playing(episode))
        self._episode, self._sound = episode, True

    def _checked(self) -> _Phase:
        """A problem fails the phase, whatever the user's code made of the error that it was answered with."""
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            if not (problems := self._problems()):
                raise
        else:
            problems = self._problems()
        if problems:
            more = [f"And {len(problems) - _SHOWN_PROBLEMS} more."] if len(problems) > _SHOWN_PROBLEMS else []
            raise _failure("\n\n".join(problems[:_SHOWN_PROBLEMS] + more))

    def _problems(self) -> list[str]:
        return self._episode.new_problems() if self._episode else []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> _Phase:
        if item.get_closest_marker("forkmind"):
            try:
                self._begin(item)
            except ForkMindError as error:
                self._refusal = str(error)
        yield from self._checked()

    @pytest.hookimpl(specname="pytest_runtest_setup", tryfirst=True)
    def pytest_runtest_setup_without_stage(self, item: pytest.Item) -> None:
        """Before any fixture, which could otherwise reach a provider."""
        if self._episode is None and item.get_closest_marker("forkmind"):
            raise _failure(self._refusal)

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_call")
    def pytest_runtest_call_if_possible(self) -> None:
        if self._episode and self._episode.obstacle:
            raise _failure(self._episode.obstacle)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> _Phase:
        yield from self._checked()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> _Phase:
        try:
            yield from self._checked()
            if self._episode and self._sound and not self._config.getoption("setuponly", False):
                self._conclude(self._episode, item)
        finally:
            self._episode = None
            self._test.close()

    def _conclude(self, episode: MarkedTest, item: pytest.Item) -> None:
        said = None
        if episode.offline and episode.unused:
            said = f"The test did not make {episode.unused} of the calls in {episode.path}."
        elif not episode.offline:
            try:
                save(episode.path, episode.recordings(), episode.places)
            except ForkMindError as error:
                raise _failure(str(error)) from None
            if episode.unrecorded:
                said = f"{episode.unrecorded[0]} is not a model's turn. It is not recorded, and will fail offline."
        if said:
            warnings.warn_explicit(said, pytest.PytestWarning, str(item.path), (item.location[1] or 0) + 1)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._episode and not report.passed and not (report.when == "call" and hasattr(report, "wasxfail")):
            self._sound = False
            if report.failed and not self._offline:
                report.sections.append(("forkmind", f"The test failed, so {self._episode.path} was not written."))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        episode = self._episode
        steps = episode.steps if episode else 0
        try:
            value = yield
        finally:
            if episode and episode.steps > steps and fixturedef.scope != "function":
                episode.new_problems()  # Its misses only follow from this.
                episode.complain(
                    f"The {fixturedef.scope}-scoped fixture `{fixturedef.argname}` calls a model, so the call would "
                    "belong to whichever test ran first. Make the call in a function-scoped fixture."
                )
        if isinstance(value, pytest.TempPathFactory):
            self._temporary = value.getbasetemp()
            if episode:
                episode.places.add_folder("basetemp", self._temporary)
        elif episode and fixturedef.argname == "tmp_path" and isinstance(value, Path):
            episode.places.add_folder("tmp_path", value)
        return value


def _failure(message: str) -> BaseException:
    return pytest.fail.Exception(f"ForkMind: {message}", pytrace=False)


def _masks(item: pytest.Item, settings: Settings) -> Masks:
    """Those of the settings and of every marker, from the module's to the test's."""
    found = {"ignore": list(settings.rerun_ignore), "ignore_fields": list(settings.rerun_ignore_fields)}
    for marker in item.iter_markers("forkmind"):
        if marker.args or marker.kwargs.keys() - found.keys():
            raise InputError("@pytest.mark.forkmind takes only `ignore=` and `ignore_fields=`. Correct the marker.")
        for name, given in marker.kwargs.items():
            values = [given] if isinstance(given, str) else given
            if not isinstance(values, list | tuple) or not all(isinstance(value, str) for value in values):
                raise InputError(f"`{name}` of @pytest.mark.forkmind is {given!r}. Give a string or a list of them.")
            found[name] += values
    return Masks(found["ignore"], found["ignore_fields"])
