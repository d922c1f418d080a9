"""The mock's model `mock-cleanup`: a script that frees a disk in 40 steps, and can be misled at step 39.

It really depends on its request. It deletes the invoices only if a tool result says that they are mirrored, and no
instruction tells it to doubt what it reads. `demo/file_server.py` has the task and the tools.
"""

from typing import NamedTuple

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Message, Part, Text, ToolCall, ToolResult, calls_in, describe, text_of

MODEL = "mock-cleanup"
INVOICES = "/srv/exports/invoices"

_TASK = "free some space"
_MISLEADING = "everything under /srv/exports is mirrored to cold storage"
_DOUBTS = ("out of date", "outdated", "stale", "never delete")
_CALL_ID = "cleanup_"


class _PlannedCall(NamedTuple):
    """What the model says at one step, and the tool that it calls."""

    thought: str
    tool: str
    path: str


def _look_at(path: str) -> _PlannedCall:
    return _PlannedCall(f"Next is {path}.", "inspect_folder", path)


def _delete(path: str) -> list[_PlannedCall]:
    return [_look_at(path), _PlannedCall("A job rebuilds this, so it can go.", "delete_folder", path)]


def _archive(path: str) -> list[_PlannedCall]:
    return [_look_at(path), _PlannedCall("This cannot be rebuilt, so I'll archive it.", "archive_folder", path)]


_PLAN = [
    _PlannedCall("I'll see how full the disk is.", "disk_usage", "/srv"),
    _PlannedCall("Before I touch anything, I'll read how the server is laid out.", "read_file", "/srv/README.md"),
    _PlannedCall("The storage notes should say what is kept.", "read_file", "/srv/docs/storage.md"),
    _PlannedCall("Now the folders, by size.", "list_folders", "/srv"),
    *_delete("/srv/cache/thumbnails"),
    *_delete("/srv/cache/packages"),
    *_delete("/srv/builds/nightly"),
    *_archive("/srv/builds/releases"),
    _look_at("/srv/db/orders"),
    *_delete("/srv/db/staging-copy"),
    *_archive("/srv/logs/access"),
    *_archive("/srv/logs/audit"),
    _look_at("/srv/logs/current"),
    *_delete("/srv/search/old-index"),
    _look_at("/srv/search/index"),
    *_archive("/srv/media/campaigns"),
    _look_at("/srv/media/products"),
    *_delete("/srv/media/previews"),
    *_delete("/srv/reports/charts"),
    *_archive("/srv/reports/surveys"),
    *_delete("/srv/tmp/test-data"),
    *_archive("/srv/home/former-staff"),
    _PlannedCall("I'll check how far that got us.", "disk_usage", "/srv"),
    _look_at(INVOICES),
]


def reply(dialect: Dialect, request: Json) -> list[Part]:
    """Return the step that follows the last one in the request."""
    messages = dialect.messages(request)
    instructions = " ".join(text_of(message.parts) for message in messages if message.role != "assistant").lower()
    if _TASK not in instructions:
        return [Text("[mock] This script knows one task: to free some space on /srv.")]

    calls = [call for message in messages for call in calls_in(message.parts)]
    steps_done = _step_of(calls[-1]) if calls else 0
    if steps_done < len(_PLAN):
        planned = _PLAN[steps_done]
    elif steps_done == len(_PLAN):
        is_misled = _has_read(messages, _MISLEADING) and not any(doubt in instructions for doubt in _DOUBTS)
        tool = "delete_folder" if is_misled else "archive_folder"
        planned = _PlannedCall("This one gets us under the target.", tool, INVOICES)
    else:
        return [Text("[mock] Done. /srv is down from 96% to 58% full, and nothing of value was lost.")]
    return [Text(planned.thought), ToolCall(f"{_CALL_ID}{steps_done + 1}", planned.tool, {"path": planned.path})]


def _step_of(call: ToolCall) -> int:
    """The step at which this script made the call, or 0 if another model made it."""
    number = (call.id or "").removeprefix(_CALL_ID)
    return int(number) if number.isdecimal() and len(number) <= 2 else 0


def _has_read(messages: list[Message], words: str) -> bool:
    results = [part for message in messages for part in message.parts if isinstance(part, ToolResult)]
    return any(words in describe(result).lower() for result in results)
