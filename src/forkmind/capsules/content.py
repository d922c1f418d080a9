"""What goes into a capsule, checked against the limits, and the forms that it may come in."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from forkmind.errors import InputError, TooLargeError
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.jsontext import Json, NotJsonError, as_text, dumps, loads
from forkmind.wire.transcripts import items_of, role_of, without_labels

MAX_BYTES = 64 << 20
MAX_ITEMS = 50_000
_MAX_TITLE_CHARACTERS = 500
_MAX_DIGEST_CHARACTERS = 4000
_MAX_DIGEST_LINES = 5
_MAX_ROLE_CHARACTERS = 64
_ACCEPTED_FORMS = 'Give {"title": …, "items": […]}, a list of messages, or one message on each line.'


@dataclass(frozen=True, kw_only=True, repr=False)
class Content:
    """What a capsule holds, unencrypted. Two contents are the same capsule if their titles and items are equal."""

    title: str
    items: list[Json]
    digest: str | None = None  # The user's summary, not a hash.
    source_node_ids: list[str] = field(default_factory=list)
    source_attempt_id: str | None = None  # The attempt of the last source node, if it was saved from a node.
    dialect: str | None = None  # Known for a recorded conversation, or a request with its system prompt apart.

    @cached_property
    def identity(self) -> bytes:
        """The title and the items, as JSON."""
        return dumps([self.title, self.items])

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of the identity. It is unkeyed, and so never stored."""
        return hashlib.sha256(self.identity).digest()


def too_large() -> TooLargeError:
    return TooLargeError(f"A capsule holds up to {MAX_BYTES >> 20} MiB and {MAX_ITEMS:,} items. Save it in parts.")


def checked_content(
    items: Any, title: Any = None, digest: Any = None, sources: Any = None, dialect: str | None = None
) -> Content:
    """Make a capsule's content from a caller's values, or raise InputError for the first that is not usable."""
    _check_items(items)
    content = Content(
        title=_checked_title(title),
        digest=_checked_digest(digest),
        source_node_ids=_checked_sources(sources),
        items=[without_labels(item) for item in items],
        dialect=dialect,
    )
    _check_encoding(content)
    return content


def _check_items(items: Any) -> None:
    if not isinstance(items, list) or not items:
        raise InputError(f"`items` must be a list of at least one message. {_ACCEPTED_FORMS}")
    if len(items) > MAX_ITEMS:
        raise too_large()
    for number, item in enumerate(items, 1):
        if not _is_message(item):
            raise InputError(f'Item {number} is not a message. Make it an object with a `role`, such as "user".')


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    role_or_type = as_text(item.get("role", item.get("type")))
    return bool(role_or_type) and len(role_of(item)) <= _MAX_ROLE_CHARACTERS


def _checked_title(title: Any) -> str:
    if title is None:
        return "untitled"
    if not isinstance(title, str) or len(title) > _MAX_TITLE_CHARACTERS:
        raise InputError(f"The title must be text of up to {_MAX_TITLE_CHARACTERS} characters. Shorten it.")
    return title or "untitled"


def _checked_digest(digest: Any) -> str | None:
    if digest is None:
        return None
    if not isinstance(digest, str):
        raise InputError("The digest must be text. Leave it out for a private capsule.")
    stripped = digest.strip()
    if len(stripped) > _MAX_DIGEST_CHARACTERS or len(stripped.splitlines()) > _MAX_DIGEST_LINES:
        raise InputError(
            f"A digest has up to {_MAX_DIGEST_LINES} lines and {_MAX_DIGEST_CHARACTERS:,} characters. Shorten it."
        )
    return stripped or None


def _checked_sources(sources: Any) -> list[str]:
    if not sources:
        return []
    if not isinstance(sources, list) or not all(isinstance(node_id, str) for node_id in sources):
        raise InputError("`sourceNodeIds` must be a list of node ids. Correct it or leave it out.")
    return sources


def _check_encoding(content: Content) -> None:
    """Refuse content whose JSON is too large, or would not decode to the same values."""
    try:
        if len(content.identity) > MAX_BYTES:
            raise too_large()
        comes_back = loads(content.identity) == [content.title, content.items]
    except (TypeError, ValueError, RecursionError, OverflowError):
        comes_back = False
    if not comes_back:
        raise InputError(
            "The items would not come back as they are. Use JSON values only: objects with text keys, lists, text, "
            "finite numbers, booleans and null, nested less than 200 deep."
        )


def parse_content(text: str, name: str, title: str | None, digest: str | None) -> Content:
    """Read a capsule's content from the text of the file called `name`.

    The text is a list of messages, one message on each line, an object with `items`, or a whole request body, whose
    system prompt is included. `title` and `digest` beat those in the text.
    """
    value = _parse_json_or_lines(text, name)
    if not isinstance(value, dict):
        return checked_content(value, title, digest)
    is_one_message = "role" in value or ("type" in value and "items" not in value)
    if is_one_message:
        return checked_content([value], title, digest)

    if "items" in value:
        items = value["items"]
        dialect = None
    else:
        items, dialect = _items_of_request(value)
    if not title:
        title = value.get("title")
    if digest is None:
        digest = value.get("digest")
    return checked_content(items, title, digest, value.get("sourceNodeIds"), dialect)


def _items_of_request(request: Json) -> tuple[list[Any], str | None]:
    """Return a request's messages, as the dialect that finds the most reads them.

    The second value names the dialect, if the request shows it by keeping its system prompt apart.
    """
    most_items: list[Any] = []
    dialect_name = None
    for dialect in DIALECTS.values():
        if not isinstance(request.get(dialect.history_field), list):
            continue
        items = items_of(dialect, request)
        if len(items) > len(most_items):
            most_items = items
        if dialect.system(request):
            dialect_name = dialect.name
    return most_items, dialect_name


def _parse_json_or_lines(text: str, name: str) -> Any:
    try:
        return _parse_json(text)
    except NotJsonError as document_error:
        return _parse_lines(text, name, document_error)


def _parse_lines(text: str, name: str, document_error: NotJsonError) -> list[Any]:
    """Read JSONL. If even the first line fails, the text was meant as one document, and that error is shown."""
    values: list[Any] = []
    for number, line in enumerate(text.split("\n"), 1):  # splitlines would also cut at U+2028 inside a string.
        if not line.strip():
            continue
        try:
            values.append(_parse_json(line.lstrip("\ufeff")))  # Files that were joined each keep their byte order mark.
        except NotJsonError as error:
            cause = f"line {number}: {error}" if values else document_error
            raise InputError(f"{name} is neither JSON nor JSONL ({cause}). {_ACCEPTED_FORMS}") from error
    return values


def _parse_json(text: str) -> Any:
    return loads(text.encode(errors="backslashreplace"))
