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
_MAX_TITLE, _MAX_DIGEST, _MAX_DIGEST_LINES, _MAX_ROLE = 500, 4000, 5, 64
_FORMS = 'Give {"title": …, "items": […]}, a list of messages, or one message on each line.'


@dataclass(frozen=True, repr=False)
class Content:
    """The title and the items are its identity."""

    title: str
    items: list[Json]
    digest: str | None = None
    source_node_ids: list[str] = field(default_factory=list)
    dialect: str | None = None  # Known for a recorded conversation, or a request with its system prompt apart.

    @cached_property
    def text(self) -> bytes:
        return dumps([self.title, self.items])

    @cached_property
    def fingerprint(self) -> bytes:
        """Unkeyed, and so never stored."""
        return hashlib.sha256(self.text).digest()


def too_large() -> TooLargeError:
    return TooLargeError(f"A capsule holds up to {MAX_BYTES >> 20} MiB and {MAX_ITEMS:,} items. Save it in parts.")


def checked(
    items: Any, title: Any = None, digest: Any = None, sources: Any = None, dialect: str | None = None
) -> Content:
    if not isinstance(items, list) or not items:
        raise InputError(f"`items` must be a list of at least one message. {_FORMS}")
    if len(items) > MAX_ITEMS:
        raise too_large()
    for number, item in enumerate(items, 1):
        if (
            not isinstance(item, dict)
            or not as_text(item.get("role", item.get("type")))
            or len(role_of(item)) > _MAX_ROLE
        ):
            raise InputError(f'Item {number} is not a message. Make it an object with a `role`, such as "user".')
    if not isinstance(title, str | None) or len(title or "") > _MAX_TITLE:
        raise InputError(f"The title must be text of up to {_MAX_TITLE} characters. Shorten it.")
    if not isinstance(digest, str | None):
        raise InputError("The digest must be text. Leave it out for a private capsule.")
    digest = (digest or "").strip() or None
    if digest and (len(digest) > _MAX_DIGEST or len(digest.splitlines()) > _MAX_DIGEST_LINES):
        raise InputError(f"A digest has up to {_MAX_DIGEST_LINES} lines and {_MAX_DIGEST:,} characters. Shorten it.")
    if not (isinstance(sources := sources or [], list) and all(isinstance(one, str) for one in sources)):
        raise InputError("`sourceNodeIds` must be a list of node ids. Correct it or leave it out.")
    items = list(map(without_labels, items))
    content = Content(title or "untitled", items, digest, sources, dialect)
    try:
        if len(content.text) > MAX_BYTES:
            raise too_large()
        exact = loads(content.text) == [content.title, items]
    except (TypeError, ValueError, RecursionError, OverflowError):
        exact = False
    if not exact:
        raise InputError(
            "The items would not come back as they are. Use JSON values only: objects with text keys, lists, text, "
            "finite numbers, booleans and null, nested less than 200 deep."
        )
    return content


def _decoded(text: str, name: str) -> Any:
    try:
        return loads(text.encode(errors="backslashreplace"))
    except NotJsonError as whole_error:
        values: list[Any] = []
        for number, line in enumerate(text.split("\n"), 1):  # splitlines would also cut at U+2028 inside a string.
            try:
                values += [loads(line.lstrip("\ufeff").encode(errors="backslashreplace"))] if line.strip() else []
            except NotJsonError as error:
                cause = f"line {number}: {error}" if values else whole_error
                raise InputError(f"{name} is neither JSON nor JSONL ({cause}). {_FORMS}") from error
        return values


def parse_content(text: str, name: str, title: str | None, digest: str | None) -> Content:
    """`title` and `digest` beat those in the text. A whole request body is taken too, system prompt included."""
    value = _decoded(text, name)
    if not isinstance(value, dict):
        return checked(value, title, digest)
    if "role" in value or ("type" in value and "items" not in value):
        return checked([value], title, digest)
    items, known = value.get("items"), None
    for dialect in DIALECTS.values():
        if "items" not in value and isinstance(value.get(dialect.history_field), list):
            items = max(items or [], items_of(dialect, value), key=len)
            known = dialect.name if value.get(dialect.system_field or "") else known
    digest = value.get("digest") if digest is None else digest
    return checked(items, title or value.get("title"), digest, value.get("sourceNodeIds"), known)
