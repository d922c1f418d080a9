"""Checking every test of a run before the first call is paid for.

Tests are read one at a time and then let go, so a plan holds little more than their names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from forkmind.capture.request_thread import RequestThread
from forkmind.errors import InputError
from forkmind.regression.case_files import CaseFolder, ListedTest
from forkmind.regression.long_texts import with_texts
from forkmind.regression.model import Pinned
from forkmind.regression.options import RunOptions
from forkmind.regression.preparing import PreparedTest, prepare_test
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.prompt_check import PromptCheck


@dataclass(kw_only=True)
class Plan:
    """The tests of a run, each of which is run with the options of each variant."""

    entries: Sequence[ListedTest]
    variants: Sequence[RunOptions]
    judge_key: str | None
    trial_count: int = 0
    warnings: list[list[str]] = field(default_factory=list)  # About each variant's edit.
    # A note for each replacement or patch that misses a test, by that test and the variant's index.
    misses: dict[tuple[ListedTest, int], list[str]] = field(default_factory=dict)
    # The prompt files by name, as they were first read. Editing one does not change a run that has begun.
    _prompts: dict[str | None, str | None] = field(default_factory=dict)

    def prepare(self, dispatcher: Dispatcher, entry: ListedTest) -> list[PreparedTest]:
        """Read a test, and prepare it for each variant."""
        folder = CaseFolder(dispatcher.settings.store_dir, entry.kind)
        test = folder.load(entry)
        prompt = self._prompt_of(folder, test)
        row = [prepare_test(dispatcher, test, prompt, options, self.judge_key) for options in self.variants]
        for column, prepared in enumerate(row):
            prepared.notes += self.misses.get((entry, column), [])
        return row

    def _prompt_of(self, folder: CaseFolder, test: Pinned) -> str | None:
        if test.system_file not in self._prompts:
            try:
                self._prompts[test.system_file] = folder.prompt_of(test)
            except InputError:
                if any(options.edit.system is None for options in self.variants):
                    raise
        return self._prompts.get(test.system_file)


async def plan_tests(
    dispatcher: Dispatcher,
    thread: RequestThread,
    entries: Sequence[ListedTest],
    variants: Sequence[RunOptions],
    judge_key: str | None,
    on_checked: Callable[[int, PreparedTest, list[str]], None] = lambda column, prepared, misses: None,
) -> Plan:
    """Raise InputError if any test cannot be run on any variant.

    `on_checked` sees each test on each variant, with that variant's index and the notes on its changes that missed.
    """
    plan = Plan(entries=entries, variants=variants, judge_key=judge_key)
    prompt_checks = [PromptCheck(options.edit) for options in variants]

    def check(entry: ListedTest) -> None:
        for column, prepared in enumerate(plan.prepare(dispatcher, entry)):
            plan.trial_count += prepared.sampling.repeat
            misses = _try_on_prompts(prompt_checks[column], prepared)
            if misses:
                plan.misses[entry, column] = misses
            on_checked(column, prepared, misses)

    for entry in entries:
        await thread.run(partial(check, entry))
    plan.warnings = [prompt_check.conclude() if entries else [] for prompt_check in prompt_checks]
    return plan


def _try_on_prompts(prompt_check: PromptCheck, prepared: PreparedTest) -> list[str]:
    requests = ((step.dialect, with_texts(step.request)) for step in prepared.test.steps)
    try:
        return prompt_check.add(requests, own_prompt=prepared.prompt)
    except InputError as error:
        raise InputError(f"{prepared.test.path} cannot be run. {error}", options=error.options) from error
