"""What a reconstructed request lacks: what an edit leaves of that, and how the user is told."""

from msgspec.structs import replace

from forkmind.history.records import Reconstructed
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.rules.fitting import ModelRules
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Options

_OF_THE_REQUEST = ("system", "tools", "model", "settings", "messages", "reasoning")
_FILLERS = {"system": "a system prompt", "tools": "tools", "model": "a model"}


def still_lacking(mark: Reconstructed, edit: Edit) -> Reconstructed:
    """The mark with only what the request lacks after this edit."""
    given = {"system": edit.system, "tools": edit.tools, "model": edit.model}
    return replace(mark, lacks=tuple(lack for lack in mark.lacks if lack in _OF_THE_REQUEST and not given.get(lack)))


def gap_notes(mark: Reconstructed | None, edit: Edit) -> list[str]:
    """What to tell someone who sends this call again. There is nothing for a recorded call."""
    if mark is None:
        return []
    mark = still_lacking(mark, edit)
    note = f"This call was {mark.in_words()}, so it may differ from the one that the model saw."
    if fillers := [_FILLERS[lack] for lack in mark.lacks if lack in _FILLERS]:
        note += f" You can give {' and '.join(fillers)} to fill the gap."
    return [note]


def add_required_limit(request: Json, dialect: Dialect, rules: ModelRules) -> None:
    """Give the request a limit on tokens, if it has none and its dialect demands one."""
    least_request = rules.with_default_limit(dialect.translator.request([], Options(), []))
    if "max_tokens" in least_request:
        request.setdefault("max_tokens", least_request["max_tokens"])
