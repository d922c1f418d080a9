"""Reading a system prompt from a file."""

from pathlib import Path

from forkmind.errors import InputError
from forkmind.files import read_text


def read_prompt(path: Path) -> str:
    """The file's text. An empty prompt removes the recorded one, which a file that was left blank must not do."""
    prompt = read_text(path)
    if not prompt.strip():
        raise InputError(
            f"The prompt file {path} is empty. Write the prompt into it. "
            'To drop the system prompt on purpose, give the empty text "" in place of a file.',
            options=("system",),
        )
    return prompt
