"""Assertions about an answer's text."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

import regex

from forkmind.errors import InputError
from forkmind.regression.assertions import Assertions
from forkmind.regression.results import Check, checked
from forkmind.wire.jsontext import Json, NotJsonError, loads

REGEX_LIMIT_S = 2.0
_MAX_REPEATS = 1_000_000  # Compiling unrolls counted repeats, and no time limit covers that.
_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_TOKEN = regex.compile(
    rf"(?V1)([{_UNSPACED}&&[\p{{L}}\p{{M}}]])|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+|\p{{So}}|(.)", regex.S
)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")


def _words(text: str) -> set[str]:
    """Where a script puts no space between words, each pair of neighbouring characters counts as one."""
    words: set[str] = set()
    for unspaced, found in groupby(_TOKEN.finditer(_folded(text)), lambda token: bool(token[1])):
        run = [token[0] for token in found if not token[2]]
        words.update(map("".join, pairwise(run)) if unspaced and len(run) > 1 else run)
    return words or set(text.split())


def similarity(one: str, other: str) -> float:
    mine, theirs = _words(one), _words(other)
    return len(mine & theirs) / len(mine | theirs) if mine or theirs else 1.0


def _compiled(pattern: str) -> "regex.Pattern[str]":
    on_groups = math.prod(max(1, int(count)) for count in re.findall(r"\)\{([0-9]{1,12})", pattern))
    on_others = max(map(int, re.findall(r"(?<!\))\{([0-9]{1,12})", pattern)), default=1)
    if on_groups * max(1, on_others) > _MAX_REPEATS:
        raise InputError(f"The regex {pattern[:80]!r} repeats too much. Use smaller counts, or + and *.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, ValueError) as error:
        raise InputError(f"The regex {pattern[:80]!r} is not valid: {error}. Correct it.") from error


def _matches(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(text, timeout=REGEX_LIMIT_S, concurrent=True) is not None


def _named_by(patterns: Json, value: Any) -> list[tuple[str, str]]:
    """Each pattern, with each of an object's names that it matches."""
    return [(one, name) for one in patterns for name in value if _matches(one, name)] if isinstance(value, dict) else []


def _validator(schema: Json) -> Any:
    import jsonschema
    import referencing

    def pattern(validator: Any, wanted: str, value: Any, parent: Any) -> Iterator[jsonschema.ValidationError]:
        if isinstance(value, str) and not _matches(wanted, value):
            yield jsonschema.ValidationError(f"{value[:80]!r} does not match {wanted!r}")

    def by_pattern(validator: Any, wanted: Json, value: Any, parent: Any) -> Iterator[jsonschema.ValidationError]:
        for one, name in _named_by(wanted, value):
            yield from validator.descend(value[name], wanted[one], path=name, schema_path=one)

    def additional(validator: Any, wanted: Any, value: Any, parent: Any) -> Any:
        known = {name: True for _, name in _named_by(parent.get("patternProperties", {}), value)}
        listed = {"properties": known | parent.get("properties", {})}
        return draft.VALIDATORS["additionalProperties"](validator, wanted, value, listed)

    try:
        draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        draft.check_schema(schema)
    except (jsonschema.SchemaError, AttributeError, TypeError) as error:
        raise InputError(f"The JSON schema is not valid: {getattr(error, 'message', error)}. Correct it.") from error
    timed: Any = jsonschema.validators.extend
    keywords = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": additional}
    # An empty registry keeps `$ref` from fetching anything.
    return timed(draft, keywords)(schema, registry=referencing.Registry())


def validate(assertions: Assertions) -> None:
    """Refuse what could never be checked."""
    for pattern in assertions.regex:
        _compiled(pattern)
    if assertions.json_schema is not None:
        _validator(assertions.json_schema)


def _check_regex(pattern: str, text: str) -> Check:
    name = f"matches /{pattern}/"
    try:
        found = _matches(pattern, text)
    except (TimeoutError, MemoryError):
        return Check(name, "fail", f"gave up after {REGEX_LIMIT_S:g} s; simplify the regex")
    return checked(name, found, "no match")


def _check_schema(schema: Json, text: str) -> Check:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        fault = best_match(_validator(schema).iter_errors(loads(text.encode(errors="replace"))))
        problem = f"at {fault.json_path}: {fault.message[:300]}" if fault else ""
    except NotJsonError as error:
        problem = f"the answer is not JSON ({error})"
    except (Unresolvable, RecursionError):
        problem = "the schema has a $ref that leads outside it, or in a circle; put that part in the schema"
    except TimeoutError:
        problem = f"a pattern in the schema took over {REGEX_LIMIT_S:g} s; simplify it"
    return checked("fits the JSON schema", not problem, problem)


def check_text(assertions: Assertions, text: str) -> list[Check]:
    folded = _folded(text)
    return [
        *(checked(f"contains {one!r}", _folded(one) in folded, "not found") for one in assertions.contains),
        *(checked(f"does not contain {one!r}", _folded(one) not in folded, "found") for one in assertions.not_contains),
        *(_check_regex(pattern, text) for pattern in assertions.regex),
        *([] if assertions.json_schema is None else [_check_schema(assertions.json_schema, text)]),
    ]


def check_similarity(least: float | None, baseline: str, text: str) -> list[Check]:
    if not least:
        return []
    share = similarity(baseline, text)
    return [Check("similarity", "pass" if share >= least else "fail", f"{share:.2f}, and {least:g} is needed")]
