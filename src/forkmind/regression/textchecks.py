"""Assertions about an answer's text."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, Literal

import regex

from forkmind.errors import InputError
from forkmind.masking.patterns import compile_pattern
from forkmind.regression.assertions import Assertions, Pattern
from forkmind.regression.results import Check, checked
from forkmind.wire.jsontext import Json, NotJsonError, loads

REGEX_LIMIT_S = 2.0
GAVE_UP = f"gave up after {REGEX_LIMIT_S:g} s; simplify the regex"
# The scripts that put no space between words.
_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_TOKEN = regex.compile(
    rf"(?P<unspaced>[{_UNSPACED}&&[\p{{L}}\p{{M}}]])"  # One character of such a script,
    rf"|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+"  # a word of any other,
    r"|\p{So}"  # a symbol such as an emoji,
    r"|(?P<separator>.)",  # or anything else.
    regex.V1 | regex.S,
)


def validate(assertions: Assertions) -> None:
    """Refuse a regex or a schema that could never be checked."""
    for pattern in assertions.regex:
        compile_pattern(pattern)
    if never := assertions.never:
        if never == Pattern():
            raise InputError("`never` is empty, so no answer could pass. Give it `called`, `contains` or `regex`.")
        validate(Assertions(regex=never.regex))
    if assertions.json_schema is not None:
        _schema_validator(assertions.json_schema)


def check_text(assertions: Assertions, text: str) -> list[Check]:
    """Check phrases, regexes and the schema. Phrases are matched without regard to case."""
    folded = _folded(text)
    checks = []
    for phrase in assertions.contains:
        checks.append(checked(f"contains {phrase!r}", _folded(phrase) in folded, "not found"))
    for phrase in assertions.not_contains:
        checks.append(checked(f"does not contain {phrase!r}", _folded(phrase) not in folded, "found"))
    for pattern in assertions.regex:
        checks.append(_check_regex(pattern, text))
    if assertions.json_schema is not None:
        checks.append(_check_schema(assertions.json_schema, text))
    return checks


def check_similarity(minimum: float | None, baseline: str, text: str) -> list[Check]:
    """Check that a text is like the baseline's. Without a minimum there is no check."""
    if not minimum:
        return []
    share = similarity(baseline, text)
    status: Literal["pass", "fail"] = "pass" if share >= minimum else "fail"
    return [Check("similarity", status, f"{share:.2f}, and {minimum:g} is needed")]


def similarity(a: str, b: str) -> float:
    """Return the share of their words that two texts have in common (the Jaccard index)."""
    words_a = _words(a)
    words_b = _words(b)
    if not words_a and not words_b:
        return 1.0
    return len(words_a & words_b) / len(words_a | words_b)


def _folded(text: str) -> str:
    """Remove differences of case and of Unicode form. A Turkish İ folds to an i with an extra dot, which is dropped."""
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")


def _words(text: str) -> set[str]:
    """Return a text's words. In a script without spaces, each pair of neighbouring characters counts as one."""
    words: set[str] = set()
    tokens = _TOKEN.finditer(_folded(text))
    for is_unspaced, group in groupby(tokens, lambda token: bool(token["unspaced"])):
        pieces = [token[0] for token in group if not token["separator"]]
        if is_unspaced and len(pieces) > 1:
            words.update(first + second for first, second in pairwise(pieces))
        else:
            words.update(pieces)
    if not words:  # It is all punctuation.
        return set(text.split())
    return words


def _matches(pattern: str, text: str) -> bool:
    """Search for a pattern. Raises TimeoutError if that takes too long."""
    return compile_pattern(pattern).search(text, timeout=REGEX_LIMIT_S, concurrent=True) is not None


def _check_regex(pattern: str, text: str) -> Check:
    name = f"matches /{pattern}/"
    try:
        return checked(name, _matches(pattern, text), "no match")
    except (TimeoutError, MemoryError):
        return Check(name, "fail", GAVE_UP)


def _matching_fields(patterns: Json, value: Any) -> list[tuple[str, str]]:
    """Pair each pattern with each of an object's field names that it matches."""
    if not isinstance(value, dict):
        return []
    return [(pattern, name) for pattern in patterns for name in value if _matches(pattern, name)]


def _schema_validator(schema: Json) -> Any:
    """Make a validator in which the three keywords that use regexes have our time limit."""
    import jsonschema
    import referencing

    try:
        base_class = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        base_class.check_schema(schema)
    except (jsonschema.SchemaError, AttributeError, TypeError, OverflowError, RecursionError, ValueError) as error:
        raise InputError(f"The JSON schema is not valid: {getattr(error, 'message', error)}. Correct it.") from error

    # Each gets the validator, the keyword's value, the value to check, and the schema that holds the keyword.
    def check_pattern(validator: Any, pattern: str, value: Any, parent: Any) -> Iterator[jsonschema.ValidationError]:
        if isinstance(value, str) and not _matches(pattern, value):
            yield jsonschema.ValidationError(f"{value[:80]!r} does not match {pattern!r}")

    def check_pattern_properties(validator: Any, schemas: Json, value: Any, parent: Any) -> Iterator[Any]:
        for pattern, name in _matching_fields(schemas, value):
            yield from validator.descend(value[name], schemas[pattern], path=name, schema_path=pattern)

    def check_additional_properties(validator: Any, allowed: Any, value: Any, parent: Any) -> Any:
        matched = {name: True for _, name in _matching_fields(parent.get("patternProperties", {}), value)}
        without_patterns = {"properties": matched | parent.get("properties", {})}
        return base_class.VALIDATORS["additionalProperties"](validator, allowed, value, without_patterns)

    keywords = {
        "pattern": check_pattern,
        "patternProperties": check_pattern_properties,
        "additionalProperties": check_additional_properties,
    }
    extend: Any = jsonschema.validators.extend
    validator_class = extend(base_class, keywords)
    return validator_class(schema, registry=referencing.Registry())  # An empty registry keeps `$ref` from fetching.


def _check_schema(schema: Json, text: str) -> Check:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        validator = _schema_validator(schema)
        value = loads(text.encode(errors="replace"))
        fault = best_match(validator.iter_errors(value))
        problem = f"at {fault.json_path}: {fault.message[:300]}" if fault else ""
    except NotJsonError as error:
        problem = f"the answer is not JSON ({error})"
    except (Unresolvable, RecursionError):
        problem = "the schema has a $ref that leads outside it, or in a circle; put that part in the schema"
    except TimeoutError:
        problem = f"a pattern in the schema took over {REGEX_LIMIT_S:g} s; simplify it"
    return checked("fits the JSON schema", not problem, problem)
