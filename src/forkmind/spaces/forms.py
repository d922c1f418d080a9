"""A checkpoint as people and models write it: JSON or YAML, with any field left out."""

import difflib
import json
import re
from collections.abc import Iterable
from itertools import accumulate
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
_REFERENCE = re.compile(r"[ \t]+(#\w+)")
_FENCED = re.compile(r"```\w*(\r?\n.*)```", re.S)
_FIELDS = {"openQuestions": "open_questions"} | {name: name for name in Draft.__struct_fields__}
# Ignored beside an `id`, so that what `checkpoint show --json` prints can be edited and saved.
_STAMPED = set(Checkpoint.__struct_encode_fields__) - _FIELDS.keys()


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"`{name}` is given twice")
        found[name] = value
    return found


def _from_yaml(text: str) -> Any:
    """Every scalar stays text: `no` and `1.10` are not converted, and `- Cache: Redis` is one item."""

    def whole(node: yaml.Node) -> None:
        """In `Fix bug #12`, YAML takes the number for a comment."""
        if not getattr(node, "style", None) and (lost := _REFERENCE.match(text, node.end_mark.index)):
            raise ValueError(
                f"`{lost[1]}` on line {node.end_mark.line + 1} would be a comment unless the text is quoted"
            )

    def value(node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.ScalarNode):
            whole(node)
            return None if depth < 2 and node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode) and depth == 1:
            return [value(inner, 2) for inner in node.value]
        if isinstance(node, yaml.MappingNode) and depth == 0:
            return _without_repeats((value(name, 2), value(inner, 1)) for name, inner in node.value)
        if depth == 2 and getattr(node, "flow_style", None):
            end = node
        elif depth == 2 and isinstance(node, yaml.MappingNode) and len(node.value) == 1:
            end = node.value[0][1]  # The mapping's own end lies beyond the comments that follow it.
            if not isinstance(end, yaml.ScalarNode) and not end.flow_style:
                return {}
            whole(end)
        else:
            return {}
        return " ".join(text[node.start_mark.index : end.end_mark.index].split())

    steps = (
        isinstance(one, yaml.CollectionStartEvent) - isinstance(one, yaml.CollectionEndEvent)
        for one in yaml.parse(text, _LOADER)
    )
    if any(depth > _MAX_DEPTH for depth in accumulate(steps)):  # libyaml recurses without a limit.
        raise ValueError("it is nested too deep")
    root = yaml.compose(text, _LOADER)
    return root and value(root, 0)


def parse_draft(text: str, source: str) -> Draft:
    if fenced := _FENCED.fullmatch(text.strip()):  # As copied from a model's reply.
        text = fenced[1]
    try:
        try:
            value = json.loads(text, object_pairs_hook=_without_repeats, parse_int=str, parse_float=str)
        except json.JSONDecodeError:
            value = _from_yaml(text)
    except (ValueError, TypeError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source} is not usable JSON or YAML: {' '.join(str(error).split())}. Correct it.") from error
    draft = draft_from(value, source)
    if draft.notes and "parent" not in value:  # What `draft --json` prints has both.
        raise InputError(f"{source} has `notes`, which a checkpoint does not keep. Move them to `summary`.")
    return draft


def draft_from(value: Any, source: str) -> Draft:
    if not isinstance(value, dict):
        raise InputError(f'{source} holds no checkpoint. Give its fields, as in {{"title": "…", "decisions": ["…"]}}.')
    fields: dict[str, Any] = {}
    for name, given in value.items():
        if name in _STAMPED and "id" not in value:
            remedy = {"author": "Give --author", "parents": "Give --parent"}.get(name, "Leave it out")
            raise InputError(f"{source} has `{name}`, which is set when it is saved. {remedy}.")
        if name not in _FIELDS and name not in _STAMPED:
            close = difflib.get_close_matches(str(name), _FIELDS, n=1)
            remedy = f"Did you mean `{close[0]}`?" if close else f"Use {', '.join(State.__struct_encode_fields__)}."
            raise InputError(f"{source} has the unknown field `{name}`. {remedy}")
        if given is not None and name in _FIELDS and not (name == "nodes" and "id" in value):
            field = _FIELDS[name]
            if field in fields:
                raise InputError(f"{source} has `{field}` in both spellings. Keep one.")
            listed = field not in (*PROSE, "parent")
            try:
                checked = msgspec.convert(
                    [given] if listed and isinstance(given, str) else given, list[str] if listed else str
                )
            except ValueError as error:
                raise InputError(
                    f"`{name}` in {source} must be {'a list of texts' if listed else 'text'}. Put each text in quotes."
                ) from error
            fields[field] = [item.strip() for item in checked if item.strip()] if listed else str(checked).strip()
    return Draft(**fields)


def as_yaml(draft: Draft) -> str:
    fields = {
        name: value for name, value in msgspec.to_builtins(draft).items() if value or name not in ("parent", "nodes")
    }
    del fields["notes"]
    return yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=110)
