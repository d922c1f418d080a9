"""Whether the user's own checks, a Python function or a command, may and can run. Nothing here runs them.

A test's file can come from a clone, so only `Settings.allows_code` permits them. No file and no request can set it.
"""

import symtable
from collections.abc import Sequence
from pathlib import Path

from forkmind.errors import InputError
from forkmind.files import check_system_text
from forkmind.regression.assertions import Assertions, CodeCheck, RouteAssertions
from forkmind.settings import Settings


def validate_code(checks: Sequence[CodeCheck]) -> None:
    """Refuse a check that could never run."""
    for check in checks:
        if (check.function is None) == (check.command is None):
            raise InputError("A check in `code` needs either a `function` or a `command`. Give it one of them.")
        check_system_text(check.function or check.command or "", "check")
        if check.command and not check.command.strip():
            raise InputError("A check's command is blank, so it would always pass. Give a command.")
        if check.function:
            split_function(check.function)


def split_function(function: str) -> tuple[str, str]:
    """Split a `FILE:NAME` into its two parts."""
    file, _, name = function.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"{function!r} does not name a function. Write it as in checks.py:is_polite.")
    return file, name


def require_runnable(settings: Settings, checks: Sequence[CodeCheck]) -> None:
    """Refuse checks that the user has not allowed, or whose function is missing."""
    if checks and not settings.allows_code:
        named = " and the ".join(check.in_words() for check in checks)
        raise InputError(
            f"It would run the {named} on this machine. If you trust that code, allow it for this run, "
            "or set FORKMIND_ALLOW_CODE=1 where ForkMind is started.",
            options=("allow_code",),
        )
    for check in checks:
        if problem := _function_problem(settings.store_dir.parent, check):
            raise InputError(problem)


def code_notes(project: Path, checks: Sequence[CodeCheck]) -> list[str]:
    """Tell someone who pins these checks what their runs will need."""
    if not checks:
        return []
    notes = [problem for check in checks if (problem := _function_problem(project, check))]
    return [*notes, "A check is your own code, so each run must allow it. See docs/checks.md."]


def _function_problem(project: Path, check: CodeCheck) -> str | None:
    """Say why a check's function could not be called, as far as reading its file tells."""
    if check.function is None:
        return None
    file, name = split_function(check.function)
    path = project / file
    if not path.is_file():
        return f"The check's file {path} does not exist. Give its path from the project's folder."
    try:
        names = symtable.symtable(path.read_text("utf-8-sig", "replace"), file, "exec").get_identifiers()
    except (OSError, SyntaxError, ValueError, RecursionError) as error:
        return f"The check's file {path} cannot be read: {error}. Correct it."
    if name not in names:
        return f"The check's file {path} defines no `{name}`. Check its spelling."
    return None


def refuse_code(assertions: Assertions | RouteAssertions | None, pinned: Sequence[CodeCheck] = ()) -> None:
    """Refuse new code that arrives over HTTP, since a later run would run it. `pinned` is what the test has already."""
    if assertions and any(check not in pinned for check in assertions.code):
        raise InputError(
            "A function or a command cannot be pinned from here. Pin it on the command line or in Python. "
            "To keep a test's checks, leave `assertions` out."
        )
