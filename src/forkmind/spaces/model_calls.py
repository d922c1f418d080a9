"""Calling a model for a chat, a title or a draft. The call is recorded like any other."""

import re
from collections.abc import Callable

from forkmind.capture.call import NoCaller
from forkmind.history.records import AttemptMeta
from forkmind.history.write.lineage import Parent
from forkmind.providers.credentials import Headers
from forkmind.spaces.model_choice import ChosenModel
from forkmind.spaces.models import NoReplyError
from forkmind.timetravel.edit.destination import destination_for
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Head, text_of
from forkmind.wire.replies import ReplyReader

# How providers refuse a request for its length.
_TOO_LONG_STATUSES = (400, 413, 422, 500)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens|reduce the length", re.I
)

OnText = Callable[[str], None]


class TooLongError(NoReplyError):
    """The model refused the request for its length."""


class _TextListener(NoCaller):
    """Passes on a reply's text as it grows."""

    def __init__(self, dialect: Dialect, on_text: OnText) -> None:
        self._dialect = dialect
        self._on_text = on_text
        self._shown = ""
        self._reader: ReplyReader | None = None

    async def start(self, status: int, headers: Headers) -> None:
        encodings = [value for name, value in headers if name.lower() == "content-encoding"]
        encoding = encodings[0] if encodings else ""
        self._reader = ReplyReader(self._dialect, encoding) if status < 300 else None

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        if self._reader:
            self._reader.feed(chunk)
            self.show(text_of(self._reader.reply_so_far().parts))

    def show(self, text: str) -> None:
        """Pass on the part of `text` that follows what has been shown."""
        if not text.startswith(self._shown):
            return
        new_text = text.removeprefix(self._shown)
        if new_text:
            self._shown = text
            self._on_text(new_text)


async def ask(
    dispatcher: Dispatcher,
    model: ChosenModel,
    request: Json,
    parent: Parent,
    notes: list[str],
    on_text: OnText | None = None,
) -> tuple[str, Branch]:
    """Send a request, and return the reply's text with the recorded call. `notes` are stored with the attempt.

    Raises NoReplyError unless the reply is complete and has text.
    """
    meta = AttemptMeta(id="chat", started_us=0, provider=model.provider.name)
    head = Head(model=model.model, stream=on_text is not None)
    destination = destination_for(dispatcher.settings, dispatcher.keys, meta, model.dialect, Edit(), head=head)
    call = destination.call(dumps(request), parent, notes)
    listener = _TextListener(destination.dialect, on_text) if on_text else None
    all_notes: list[str] = []  # Gets `notes`, and then the dispatcher's own.
    _, branch = await dispatcher.send(destination, call, None, all_notes, listener)
    text = branch.turn.text or branch.turn.refusal
    if branch.turn.state != "complete" or not text.strip():
        raise _no_reply(model, branch, advice=all_notes[len(notes) :])
    if listener:
        listener.show(text)
    return text, branch


def _no_reply(model: ChosenModel, branch: Branch, advice: list[str]) -> NoReplyError:
    cause = (branch.turn.error or "The reply was empty").rstrip(".")
    failure = f"{model} gave no reply (node {branch.node_id}): {cause}."
    if branch.status in _TOO_LONG_STATUSES and _TOO_LONG.search(cause):
        return TooLongError(f"{failure} Shorten the text or the checkpoint, or choose a model with a larger window.")
    remedy = " ".join(advice) or "Try again, or choose another model."
    was_refused = branch.status in (401, 403)
    return NoReplyError(f"{failure} {remedy}", options=("key",) if was_refused else ())
