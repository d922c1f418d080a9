"""Reading a test's JSON file line by line, so that its long texts are never all in memory."""

import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from forkmind.files import open_text
from forkmind.regression.long_texts import LONG_CHARACTERS, LongText, TextFile, map_leaves, with_texts
from forkmind.wire.jsontext import NotJsonError, loads

# A line with one string as its value, which is how a long text is written. No JSON string holds a line break.
_BEFORE_STRING = re.compile(r'\s*(?:"[\w$-]*": )?(?=")')


def skim(path: Path, parse: Callable[[bytes], Any]) -> Any:
    """Return the file's JSON value, with a `LongText` for each long string that has a line of its own.

    `parse` gets the file's text, in which a short mark stands for each of those.
    """
    file = TextFile()
    texts: dict[str, LongText] = {}  # By their marks.
    data = bytearray()
    with open_text(path) as lines:
        for line in lines:
            if found := _long_string_in(line):
                before, text, after = found
                mark = secrets.token_hex(16)
                texts[mark] = file.add(text)
                line = f'{before}"{mark}"{after}'
            data += line.encode()
    value = parse(bytes(data))
    if not texts:
        return value
    return map_leaves(value, lambda leaf: texts.get(leaf, leaf))


def _long_string_in(line: str) -> tuple[str, str, str] | None:
    """Split a line into what comes before its long string, the decoded string, and what comes after."""
    before = _BEFORE_STRING.match(line) if len(line) >= LONG_CHARACTERS else None
    # Without a name or a comma the string could be a field's name, with its colon on the next line.
    if before is None or not (before[0].strip() or line.endswith(",\n")):
        return None
    end = len(line.rstrip().removesuffix(","))
    try:
        text = loads(line[before.end() : end].encode())
    except NotJsonError:  # More is on the line, or it is damaged. The file's parser decides.
        return None
    return before[0], text, line[end:]


def with_texts_outside_request(item: Any) -> Any:
    """Read back the long texts of a step, a call or a case, except those in the lists of its request."""
    if not isinstance(item, dict) or not isinstance(item.get("request"), dict):
        return with_texts(item)
    request = {name: value if isinstance(value, list) else with_texts(value) for name, value in item["request"].items()}
    return {name: request if name == "request" else with_texts(value) for name, value in item.items()}
