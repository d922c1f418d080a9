"""Reading and writing a checkpoint as people and models write it: JSON or YAML, with any field left out."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
import yaml

from forkmind.errors import InputError
from forkmind.history.space_records import PROSE, Checkpoint, State
from forkmind.spaces.models import Draft

MAX_STATE_BYTES = 1 << 20
NO_PARENT = "none"

_MAX_DEPTH = 20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # The other refuses a question mark in `[a?]`.
_NUMBER_SIGN = re.compile(r"[ \t]+(#\w+)")
_FENCED = re.compile(r"```\w*(\r?\n.*)```", re.S)
# Each field of a draft, by the names that it may be written with.
_FIELDS = {
    spelling: field.name for field in msgspec.structs.fields(Draft) for spelling in (field.encode_name, field.name)
}
# The fields that saving fills in. They are ignored beside an `id`, so that a shown checkpoint can be edited and saved.
_SET_ON_SAVE = set(Checkpoint.__struct_encode_fields__) - _FIELDS.keys()


def parse_draft(text: str, source: str) -> Draft:
    """Read a draft from JSON or YAML text. `source` names the text in errors."""
    if fenced := _FENCED.fullmatch(text.strip()):  # As copied from a model's reply.
        text = fenced[1]
    try:
        value = _load_json_or_yaml(text)
    except (ValueError, TypeError, yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{source} is not usable JSON or YAML: {reason}. Correct it.") from error
    draft = draft_from(value, source)
    if draft.notes and "parent" not in value:  # A draft that ForkMind printed has both.
        raise InputError(f"{source} has `notes`, which a checkpoint does not keep. Move them to `summary`.")
    return draft


def draft_from(value: Any, source: str) -> Draft:
    """Make a draft from an object of fields. `source` names the object in errors."""
    if not isinstance(value, dict):
        raise InputError(f'{source} holds no checkpoint. Give its fields, as in {{"title": "…", "decisions": ["…"]}}.')
    was_saved = "id" in value
    fields: dict[str, Any] = {}
    for name, content in value.items():
        if was_saved and (name in _SET_ON_SAVE or name in ("turns", "nodes")):
            continue
        _check_field_name(name, source)
        if content is None:
            continue
        field = _FIELDS[name]
        if field in fields:
            raise InputError(f"{source} has `{field}` in both spellings. Keep one.")
        if field == "turns":
            fields[field] = _turn_numbers(content, source)
            continue
        is_text = field in (*PROSE, "parent", "turns_of")
        try:
            fields[field] = msgspec.convert(content, str).strip() if is_text else _text_list(content)
        except ValueError as error:
            expected = "text" if is_text else "a list of texts"
            raise InputError(f"`{name}` in {source} must be {expected}. Put each text in quotes.") from error
    return Draft(**fields)


def _check_field_name(name: Any, source: str) -> None:
    if name in _FIELDS:
        return
    if name in _SET_ON_SAVE:
        cause = f"{source} has `{name}`, which is set when it is saved."
        if name == "author":
            raise InputError(f"{cause} Give the author separately.", options=("author",))
        if name == "parents":
            raise InputError(f"{cause} Give one `parent` instead.", options=("parent",))
        raise InputError(f"{cause} Leave it out.")
    similar = difflib.get_close_matches(str(name), _FIELDS, n=1)
    remedy = f"Did you mean `{similar[0]}`?" if similar else f"Use {', '.join(State.__struct_encode_fields__)}."
    raise InputError(f"{source} has the unknown field `{name}`. {remedy}")


def _turn_numbers(content: Any, source: str) -> list[int]:
    try:
        return msgspec.convert(content, list[int], strict=False)
    except ValueError as error:
        raise InputError(f"`turns` in {source} must be a list of numbers. Write it as in [1, 2].") from error


def _text_list(content: Any) -> list[str]:
    """Return a list's items without the blank ones. One text alone counts as a list."""
    items = [content] if isinstance(content, str) else msgspec.convert(content, list[str])
    return [item.strip() for item in items if item.strip()]


def as_yaml(draft: Draft) -> str:
    """Write a draft for someone to edit."""
    fields = msgspec.to_builtins(draft)
    del fields["notes"]
    for name in ("parent", "nodes", "turnsOf"):
        if not fields[name]:
            del fields[name]
    if draft.turns is None:
        del fields["turns"]
    return yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=110)


def _load_json_or_yaml(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_int=str, parse_float=str)
    except json.JSONDecodeError:
        return _YamlForm(text).read()


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"`{name}` is given twice")
        fields[name] = value
    return fields


class _YamlForm:
    """Reads YAML in which every scalar stays text: `no` and `1.10` are not converted, and `- Cache: Redis` is one item.

    Whatever is nested where text belongs reads as `{}`, which `draft_from` then refuses under its field's name.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    def read(self) -> Any:
        self._check_depth()
        root = yaml.compose(self._text, _LOADER)
        if isinstance(root, yaml.MappingNode):
            return _without_repeats((self._item(name), self._field(value)) for name, value in root.value)
        if isinstance(root, yaml.ScalarNode):
            return self._field(root)
        return None if root is None else {}

    def _check_depth(self) -> None:
        """Refuse deep nesting first, since libyaml recurses without a limit."""
        depth = 0
        for event in yaml.parse(self._text, _LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > _MAX_DEPTH:
                raise ValueError("it is nested too deep")

    def _field(self, node: yaml.Node) -> Any:
        """Read a field's value: text, null or a list."""
        if isinstance(node, yaml.ScalarNode):
            self._check_nothing_lost(node)
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._item(item) for item in node.value]
        return {}

    def _item(self, node: yaml.Node) -> Any:
        """Read a list's item or a field's name, as the text that was written."""
        if isinstance(node, yaml.ScalarNode):
            self._check_nothing_lost(node)
            return node.value
        if getattr(node, "flow_style", None):
            return self._written(node, node)
        if isinstance(node, yaml.MappingNode) and len(node.value) == 1:
            _, value = node.value[0]
            if isinstance(value, yaml.ScalarNode) or value.flow_style:
                self._check_nothing_lost(value)
                return self._written(node, value)  # The mapping's own end lies beyond the comments that follow it.
        return {}

    def _written(self, first: yaml.Node, last: yaml.Node) -> str:
        """Return the text from one node's start to another's end, on one line."""
        return " ".join(self._text[first.start_mark.index : last.end_mark.index].split())

    def _check_nothing_lost(self, node: yaml.Node) -> None:
        """Refuse unquoted text such as `Fix bug #12`, where YAML takes the number for a comment."""
        if getattr(node, "style", None):
            return
        if lost := _NUMBER_SIGN.match(self._text, node.end_mark.index):
            line = node.end_mark.line + 1
            raise ValueError(f"`{lost[1]}` on line {line} would be a comment unless the text is quoted")
