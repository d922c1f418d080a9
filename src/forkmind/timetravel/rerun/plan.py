"""Checking a rerun's options, and deciding what runs where."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from forkmind.capture.launch.environment import Redirection, plan_redirection
from forkmind.errors import ForkMindError, InputError
from forkmind.files import check_system_text
from forkmind.history.read.other_calls import other_calls_of
from forkmind.history.read.runs import find_run
from forkmind.history.records import RunRecord
from forkmind.masking.commands import mask_command, unmask_command
from forkmind.providers.keys import Keys, key_for
from forkmind.providers.sdks import GEMINI_SDK, placeholder_keys
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit, check_edit, has_changes, history_paths
from forkmind.timetravel.edit.prompt_check import check_prompts
from forkmind.timetravel.matching import Masks, Matcher
from forkmind.timetravel.rerun.cassette import RecordedCall, recorded_calls_of
from forkmind.timetravel.rerun.confirmation import require_confirmed
from forkmind.timetravel.rerun.dictation import Dictation, read_dictations
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.received_keys import give_chosen_key, without_secrets
from forkmind.timetravel.rerun.standing_edits import first_edited_step, whole_requests
from forkmind.timetravel.restore.received import with_program_here
from forkmind.timetravel.restore.sources import store_serves
from forkmind.wire.gemini import GEMINI
from forkmind.wire.ollama import OLLAMA, OLLAMA_GENERATE


@dataclass(frozen=True, kw_only=True)
class RerunPlan:
    """A rerun whose options are checked, ready to be executed once or several times."""

    settings: Settings
    database: Database
    options: RerunOptions
    recorded: RunRecord
    recorded_calls: list[RecordedCall]
    command: Sequence[str]
    is_new_command: bool  # The user gave it, in place of the recorded one.
    cwd: Path
    check_env: Mapping[str, str]
    redirection: Redirection
    masks: Masks  # Those of the options and of the settings.
    live_from: int | None
    dictations: dict[int, Dictation]  # By step.


def plan_rerun(
    settings: Settings, database: Database, run: str, command: Sequence[str], cwd: Path, options: RerunOptions
) -> RerunPlan:
    """Check the options, and decide what runs where.

    Without a command, the recorded one runs where it ran before, or in `cwd` if that folder is gone.
    """
    with database.read() as connection:
        recorded = find_run(connection, run)
    refuse_imported(recorded)
    is_new_command = bool(command)
    program_settings = without_secrets(settings) if recorded.received else settings
    if not command and recorded.received:
        require_confirmed(settings, database, recorded)
        command = unmask_command(recorded.command, program_settings.env, need_keys=False)
        command = with_program_here(database, recorded, command)
    elif not command:
        command = unmask_command(recorded.command, settings.env, need_keys=not options.offline)
        recorded_cwd = Path(recorded.cwd)
        if store_serves(settings, recorded_cwd):
            cwd = recorded_cwd
    masks = Masks(
        text=[*settings.rerun_ignore, *options.masks.text],
        received=recorded.ignore,
        fields=[*settings.rerun_ignore_fields, *recorded.ignore_fields, *options.masks.fields],
    )
    recorded_calls = recorded_calls_of(database, recorded.id)
    _check_rerun_edit(options.edit)
    _check_shell_command(options.check)
    dictations = read_dictations(options, len(recorded_calls))
    live_from = _first_live_step(database, options, recorded_calls)
    edited_calls = [call for call in recorded_calls if (call.meta.step or 1) >= (live_from or 1)]
    warnings = check_prompts(options.edit, whole_requests(database, edited_calls or recorded_calls))
    Matcher(masks, [])  # A bad mask is reported as bad input, whatever the run holds.
    other_answers = (call.meta.has_answer for call in other_calls_of(database, recorded.id))
    if options.offline and not any(call.has_answer for call in recorded_calls) and not any(other_answers):
        raise ForkMindError(
            f"Run {recorded.name or recorded.id} has no recorded call to answer from, so the program was not started. "
            "If its client bypassed ForkMind, it would reach its provider again. "
            "Have the client take its base URL from the environment, and record it again."
        )

    redirection = _redirection_for(program_settings, recorded, recorded_calls, command, cwd, options)
    if recorded.received:
        give_chosen_key(redirection, settings, options)
    redirection.notes.extend(warnings)
    # Only a run that called Gemini gets a key for it, since many programs choose their provider by the keys.
    if options.offline and any(call.dialect is GEMINI for call in recorded_calls):
        redirection.env |= placeholder_keys(redirection.env, [GEMINI_SDK])
    masked_command = shlex.join(mask_command(command, settings.secrets))
    on_one_line = " ".join(masked_command.split())
    redirection.notes.append(
        f"Running `{on_one_line[:200]}` again. Its tools are real, so their side effects happen again."
    )
    return RerunPlan(
        settings=settings,
        database=database,
        options=options,
        recorded=recorded,
        recorded_calls=recorded_calls,
        command=command,
        is_new_command=is_new_command,
        cwd=cwd,
        check_env=program_settings.env,
        redirection=redirection,
        masks=masks,
        live_from=live_from,
        dictations=dictations,
    )


def refuse_imported(recorded: RunRecord) -> None:
    """A reconstructed request is not the one that the program sent, so its answer must not be served to a program."""
    if recorded.imported_from:
        raise InputError(
            f"Run {recorded.name or recorded.id} was reconstructed from {recorded.imported_from}, so it has no "
            "program to run again, and no exact requests to answer. "
            "Fork or replay its steps, or record the program with `forkmind run`."
        )


def _check_shell_command(check: str | None) -> None:
    if check is None:
        return
    if not isinstance(check, str) or not check.strip():
        raise InputError("A check is a shell command in one string, such as `pytest -q`. Give one.", options=("check",))
    check_system_text(check, "check")


def _check_rerun_edit(edit: Edit) -> None:
    """Refuse the changes that only a fork or a replay can make."""
    check_edit(edit)
    replaces_text = edit.request is not None or edit.message is not None
    if history_paths(edit) or replaces_text or edit.dialect:
        raise InputError(
            "A rerun's messages and dialect are the program's. "
            "Replace a message by its number or a result by its call, or use `forkmind fork` or `replay`."
        )


def _first_live_step(database: Database, options: RerunOptions, recorded_calls: list[RecordedCall]) -> int | None:
    """The step from which calls go upstream, whatever is recorded.

    Unless told, an edit applies from step 1, or from the first step that has a message or a result that it replaces.
    """
    steps = len(recorded_calls)
    is_edited = has_changes(options.edit)
    if options.offline and (is_edited or options.live_from is not None):
        raise InputError(
            "An offline rerun calls no provider, so it can neither go live from a step nor take an edit. Drop one.",
            options=("offline", "live_from"),
        )
    # A number may come to exist in a live run, but a call's id cannot be foreseen.
    if by_id := {name: text for name, text in options.edit.results.items() if not name.startswith("@")}:
        first_edited_step(database, recorded_calls, Edit(results=by_id))
    if options.live_from is None and (options.edit.messages or options.edit.results):
        if dictated_steps := [*options.replies, *options.calls]:  # What follows those is not in the recording.
            return min(dictated_steps) + 1
        return first_edited_step(database, recorded_calls, options.edit)
    if options.live_from is None:
        return 1 if is_edited else None
    if not 1 <= options.live_from <= steps + 1:
        raise InputError(
            f"The run has {steps} steps, so it can go live from step 1 to {steps + 1}.", options=("live_from",)
        )
    return options.live_from


def _redirection_for(
    settings: Settings,
    recorded: RunRecord,
    recorded_calls: list[RecordedCall],
    command: Sequence[str],
    cwd: Path,
    options: RerunOptions,
) -> Redirection:
    """Where the program's live calls go, and with which key: as the edit says, or else as the recorded run's did."""
    edit = options.edit
    # A run whose native clients bypassed ForkMind has no answers for them, so they go where they went then.
    has_native_calls = any(call.dialect in (GEMINI, OLLAMA, OLLAMA_GENERATE) for call in recorded_calls)
    redirect = partial(plan_redirection, native_clients=recorded.redirects_native_clients or has_native_calls)
    if options.offline:
        redirection = redirect(settings, cwd, None, None, offline=True)
    elif edit.provider or edit.upstream:
        redirection = redirect(settings, cwd, edit.provider, edit.upstream, command=command)
    else:
        redirection = redirect(settings, cwd, recorded.provider, recorded.upstream, command=command)
    if options.offline and not redirection.redirects_native_clients:
        redirection.notes.append(
            "This run is from a ForkMind that did not record Ollama's and Google's own clients. "
            "If the program uses them, their calls are live."
        )
    if options.key:
        redirection.give_key(options.key)
    elif redirection.chosen and edit.upstream:
        redirection.give_key(key_for(redirection.chosen, Keys(), settings, named_by_edit=True))
    return redirection
