"""Making one test ready to run with one edit. Whatever would keep it from running is found here."""

import dataclasses
from dataclasses import dataclass

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.read.refs import Located
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.regression.assertions import Assertions, RouteAssertions, Sampling
from forkmind.regression.baselines import locate_baseline
from forkmind.regression.case_files import version_with
from forkmind.regression.code_checks import require_runnable
from forkmind.regression.credentials import (
    VariableUse,
    fill_credentials,
    require_known_upstream,
)
from forkmind.regression.fixed_results import FixedResults
from forkmind.regression.judge import judge_destination
from forkmind.regression.long_texts import with_texts
from forkmind.regression.model import Pinned
from forkmind.regression.options import RunOptions
from forkmind.timetravel.edit.destination import Destination, destination_for
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import PreparedRequest
from forkmind.timetravel.edit.templates import placeholders_in
from forkmind.timetravel.edit.text_changes import system_texts
from forkmind.timetravel.resend.cursor import ReplayCursor


@dataclass(kw_only=True)
class PreparedTest:
    """A test that has been checked, with all that its trials need."""

    test: Pinned  # With its credentials filled in.
    version: str
    options: RunOptions
    prompt: str | None  # The text of its prompt file.
    variables: list[VariableUse]
    assertions: Assertions | RouteAssertions  # The test's, as this run's options change them.
    sampling: Sampling
    edit: Edit
    baseline: list[Located]
    first_request: PreparedRequest
    judge_destination: Destination | None  # None if it has no judge, or judges are turned off.
    notes: list[str]


def prepare_test(
    dispatcher: Dispatcher, test: Pinned, prompt: str | None, options: RunOptions, judge_key: str | None
) -> PreparedTest:
    """Check a test, and find its baseline. `prompt` is the text of its prompt file."""
    version = version_with(test, prompt)
    edit = options.edit
    if edit.system is None:
        edit = replace(edit, system=prompt)
    judge = None if options.no_judge else test.assertions.judge
    try:
        require_runnable(dispatcher.settings, test.assertions.code)
        destination = judge_destination(dispatcher, test, judge, options, judge_key) if judge else None
        steps, variables = fill_credentials(dispatcher.settings, dispatcher.database, test.steps)
        test = dataclasses.replace(test, steps=steps)
        baseline = locate_baseline(dispatcher.database, test)
        user_named_upstream = edit.upstream is not None and dispatcher.keys.names_upstream
        if variables and not user_named_upstream:
            for step, located in zip(steps, baseline, strict=True):
                meta = decode_record(located.attempt.sending, AttemptMeta)
                provider = destination_for(dispatcher.settings, dispatcher.keys, meta, step.dialect, edit).provider
                require_known_upstream(dispatcher.settings, provider.url, variables)
        first_request = ReplayCursor(dispatcher, baseline, edit).current  # Raises if the edit cannot be applied.
    except InputError as error:
        raise InputError(f"{test.path} cannot be run. {error}", options=error.options) from error
    notes = ["The system prompt is empty, so none was sent."] if edit.system == "" else []
    if prompt and options.edit.system is None:
        notes += _placeholder_notes(test, prompt)
    if test.kind == "trajectory":
        notes += FixedResults(steps, options.results).notes()
    return PreparedTest(
        test=test,
        version=version,
        options=options,
        prompt=prompt,
        variables=variables,
        assertions=_assertions_for_run(test, options),
        sampling=_sampling_for_run(test, options),
        edit=edit,
        baseline=baseline,
        first_request=first_request,
        judge_destination=destination,
        notes=notes,
    )


def _placeholder_notes(test: Pinned, prompt: str) -> list[str]:
    """Point out a prompt file that is a template, since nothing fills it in."""
    placeholders = placeholders_in(prompt)
    if not placeholders:
        return []
    first = test.steps[0]
    recorded = "\n".join(system_texts(first.dialect, with_texts(first.request)))
    unfilled = [written for written in placeholders if written not in recorded]
    if not unfilled:
        return []
    return [
        f"{test.system_file} is sent with {', '.join(unfilled[:3])} not filled in. "
        "Pin the test without a prompt file, and give the template's change as a patch."
    ]


def _sampling_for_run(test: Pinned, options: RunOptions) -> Sampling:
    """A test may ask for more trials than the run does. Its own pass rate holds unless the run lowers it from 1."""
    own = test.assertions.sampling
    if own is None:
        return Sampling(repeat=options.repeat, min_pass_rate=options.min_pass_rate)
    min_pass_rate = options.min_pass_rate if options.min_pass_rate < 1 else own.min_pass_rate
    return Sampling(repeat=max(options.repeat, own.repeat), min_pass_rate=min_pass_rate)


def _assertions_for_run(test: Pinned, options: RunOptions) -> Assertions | RouteAssertions:
    """Apply the options to a test's assertions.

    When updating, the answer need not be like the old baseline.
    """
    assertions = test.assertions
    if isinstance(assertions, Assertions):
        return replace(assertions, min_similarity=None) if options.update else assertions
    assertions = replace(
        assertions,
        ignore_args=assertions.ignore_args or options.ignore_args,
        stub_missing=assertions.stub_missing or options.stub_missing,
        results=assertions.results | options.results,
    )
    if options.update:
        return replace(assertions, sequence="none")
    return assertions
