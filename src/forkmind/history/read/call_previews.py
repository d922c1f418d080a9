"""Tool calls as single lines, for lists."""

import re

from forkmind.store.rows import storable
from forkmind.wire.jsontext import Json, dumps

_LINE_CHARACTERS = 200
_VALUE_CHARACTERS = 60  # Beside other values, so that a file's content does not hide its path.

# The ways in which agents without tool calls have a model write its action. Each runs to its end mark or the text's.
_WRITTEN_CALLS = [
    re.compile(pattern, re.DOTALL | re.MULTILINE)
    for pattern in (
        r"<(?P<tag>code|tool_call|execute\w*)>(?P<call>.*?)(?:</(?P=tag)>|\Z)",
        r"^```[^\n`]*\n(?P<call>.*?)(?:^```|\Z)",
        r"^Action:(?P<call>.*?)(?:^Observation:|\Z)",
    )
]


def start_of(text: str, characters: int = _LINE_CHARACTERS) -> str:
    """The start of a text, as one line."""
    line = " ".join(text.lstrip()[: characters * 8].split())
    if len(line) > characters:
        line = line[: characters - 1] + "…"
    return storable(line)


def arguments_line(arguments: Json) -> str:
    """A call's arguments, as in `path="a.txt", lines=20`. Long values are cut.

    Texts come first, since a narrow line is better spent on a command than on its timeout.
    """
    characters = _VALUE_CHARACTERS if len(arguments) > 1 else _LINE_CHARACTERS
    texts_first = sorted(arguments.items(), key=lambda argument: not isinstance(argument[1], str))
    pairs = [f"{name}={_value_line(value, characters)}" for name, value in texts_first]
    return start_of(", ".join(pairs))


def _value_line(value: object, characters: int) -> str:
    if isinstance(value, str):
        return f'"{start_of(value, characters)}"'
    return start_of(dumps(value).decode(), characters)


def written_call(reply: str) -> str | None:
    """The start of the action in a reply's text, as one line. None if it has none."""
    return start_of(whole_written_call(reply) or "") or None


def whole_written_call(reply: str) -> str | None:
    """The action in a reply's text: its first code block, `<tool_call>` or `Action:`. None if it has none."""
    for pattern in _WRITTEN_CALLS:
        if match := pattern.search(reply):
            return match["call"].strip() or None
    return None
