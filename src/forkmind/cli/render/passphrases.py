"""Getting a passphrase from the user."""

import sys

from typer import prompt

from forkmind.errors import InputError


def get_passphrase(from_flag: str | None, *, ask_twice: bool) -> str:
    """Take the passphrase from the flag, else ask for it on the terminal, else read a line of stdin."""
    if from_flag is not None:
        return from_flag
    if sys.stdin.isatty():
        return str(prompt("Passphrase", hide_input=True, confirmation_prompt=ask_twice, err=True))
    line = sys.stdin.readline().rstrip("\r\n")
    if not line:
        raise InputError("There is no terminal to ask for the passphrase on. Give --passphrase, or pipe it in.")
    return line
