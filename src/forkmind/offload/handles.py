"""What the model sees in place of an offloaded item: a handle that says how to get it back, and a preview."""

import re

from forkmind.capsules.models import ID_PATTERN
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import ToolCall
from forkmind.wire.slots import Slot

HANDLE = re.compile(rf"\[capsule (?P<capsule>{ID_PATTERN}) · offloaded .*? --grep (?P<label>item-[0-9a-f]{{8}})")

_RESTORE_TOOL = "forkmind_context_restore"
_RESTORE_COMMAND = re.compile(rb"forkmind\W+context\W+show\b")  # As a line for a shell, or as a list of words.
_PREVIEW_START = 120
_PREVIEW_END = 60


def label_of(item_key: str) -> str:
    """The word that finds an item in its capsule."""
    return f"item-{item_key[:8]}"


def stand_in_text(slot: Slot, item_key: str, capsule_id: str) -> str:
    """The handle and the preview. They follow from the arguments alone, so they are the same in every request."""
    label = label_of(item_key)
    command = f"forkmind context show {capsule_id} --grep {label}"
    if slot.stand_in is None:
        what = f"{len(slot.text):,} characters"
        preview = f"{slot.text[:_PREVIEW_START]} … {slot.text[-_PREVIEW_END:]}"
    else:
        what = "attachment"
        preview = slot.text[:_PREVIEW_START]
        command += " --json"
    remedy = f"restore via {_RESTORE_TOOL} with this id and grep {label}, or `{command}`"
    return f"[capsule {capsule_id} · offloaded {what} · {remedy}]\n{preview}"


def is_restoring(call: ToolCall) -> bool:
    """Whether a call does what a handle says."""
    return call.name.endswith(_RESTORE_TOOL) or bool(_RESTORE_COMMAND.search(dumps(call.args)))
