"""Running one of the user's own checks on a trial, in a process of its own. docs/checks.md gives what it receives."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from forkmind.regression.assertions import CodeCheck
from forkmind.regression.code_checks import split_function
from forkmind.regression.limits import amounts_of
from forkmind.regression.long_texts import dumps_whole
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.results import Check, undecided
from forkmind.settings import Settings
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.wire.jsontext import Json

_FUNCTION_RUNNER = Path(__file__).with_name("function_runner.py")
_KEPT_OUTPUT_BYTES = 4096
_SHOWN_CHARACTERS = 500


def trial_as_json(test: Pinned, request: Json, answers: Sequence[Branch]) -> bytes:
    """Write what a check receives. `request` is the one that the last answer was given to."""
    trial: Json = {"name": test.name, "kind": test.kind, "model": answers[-1].model}
    trial |= _path_fields([BaselineAnswer.of(answer.turn) for answer in answers])
    amounts = amounts_of(answers)
    for field in ("tokens", "cost", "seconds"):
        trial[field] = amounts[field].known if amounts[field].whole else None
    trial["baseline"] = _path_fields([step.answer for step in test.steps])
    trial["request"] = request
    return dumps_whole(trial)


def _path_fields(answers: Sequence[BaselineAnswer]) -> Json:
    steps: list[Json] = []
    for answer in answers:
        calls = [{"name": call.name, "args": call.args} for call in answer.calls]
        steps.append({"text": answer.text, "toolCalls": calls})
    all_calls = [call for step in steps for call in step["toolCalls"]]
    return {"text": answers[-1].text, "toolCalls": all_calls, "steps": steps}


async def run_code_check(settings: Settings, check: CodeCheck, trial: bytes) -> Check:
    """Run a check. Exit code 0 passes and 1 fails. Any other end is a failure that says nothing of the model."""
    name = check.in_words()
    if not settings.allows_code:
        return undecided(name, "running code was not allowed")
    try:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(trial)
            stdin.seek(0)
            exit_code, output = await _finish(await _start(settings, check, stdin), check.timeout_s)
    except TimeoutError:
        return undecided(name, f"it was stopped after {check.timeout_s:g} s; give the check a longer timeout")
    except OSError as error:
        return undecided(name, f"it could not be started: {error}")
    if exit_code == 0:
        return Check(name, "pass", "")
    if check.function and exit_code in (1, 2):
        reason = output.rpartition("\n")[2]
    else:
        last_output = " ".join(output.split())[-_SHOWN_CHARACTERS:]
        reason = f"it exited {exit_code}: {last_output}" if last_output else f"it exited {exit_code}"
    return Check(name, "fail", reason) if exit_code == 1 else undecided(name, reason)


async def _start(settings: Settings, check: CodeCheck, stdin: IO[bytes]) -> asyncio.subprocess.Process:
    project = settings.store_dir.parent
    options: dict[str, Any] = {
        "cwd": project,
        "env": {**settings.env, "PYTHONOPTIMIZE": ""},  # Optimizing would drop a check's `assert`s.
        "stdin": stdin,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "start_new_session": True,
    }
    if check.command:
        return await asyncio.create_subprocess_shell(check.command, **options)
    file, name = split_function(check.function or "")
    return await asyncio.create_subprocess_exec(
        sys.executable, "-B", "-P", _FUNCTION_RUNNER, project.absolute() / file, name, **options
    )


async def _finish(process: asyncio.subprocess.Process, timeout_s: float) -> tuple[int, str]:
    """Return a process's exit code and the end of its output. However it ends, its whole group is then killed."""
    assert process.stdout is not None
    output = b""
    try:
        async with asyncio.timeout(timeout_s):
            while chunk := await process.stdout.read(1 << 16):
                output = (output + chunk)[-_KEPT_OUTPUT_BYTES:]
            return await process.wait(), output.decode(errors="replace")
    finally:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        with suppress(TimeoutError):  # A process that left the group may hold the pipe open.
            await asyncio.wait_for(process.communicate(), 1)
