"""A chat turn: select the context, ask the model, append the turn. A call that fails appends nothing."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from forkmind.errors import ForkMindError, InputError
from forkmind.history import space_records as records
from forkmind.history.space_records import ChatTurn, SessionRecord
from forkmind.history.write.lineage import Parent
from forkmind.history.write.passages import one_line
from forkmind.providers.keys import Keys
from forkmind.settings import Settings
from forkmind.spaces.context import Selection, Window, window
from forkmind.spaces.model_choice import Choice, OnText, TooLongError, ask, background, choose
from forkmind.spaces.models import ChatReply, Session, SessionContext
from forkmind.spaces.sessions import changed, now, selection_of
from forkmind.store import spaces as tables
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.wire.neutral import Message, Text

_TITLE_CHARACTERS = 60
_TITLE_PATIENCE_S = 20
_TITLING = (
    "Write a title of at most six words for a chat that opens with the user's message. Reply with only the title."
)


def _load(database: Database, name: str) -> tuple[SessionRecord, Selection]:
    with database.read() as connection:
        session = records.session_named(connection, name)
        return session, selection_of(connection, session)


def _budget(settings: Settings, session: SessionRecord, choice: Choice) -> int:
    """A configured window beats what was learned from a refusal."""
    learned = None if choice.model in settings.chat.context_tokens else session.budgets.get(str(choice))
    return learned or choice.budget(settings)


def preview(
    settings: Settings,
    database: Database,
    name: str,
    message: str | None = None,
    provider: str | None = None,
    model: str | None = None,
) -> SessionContext:
    session, selection = _load(database, name)
    try:
        choice = choose(settings, session, provider, model)
    except InputError:
        if provider or model:
            raise
        choice = None
    seen = window(selection, message, _budget(settings, session, choice) if choice else 1 << 62)
    return SessionContext(
        mode=selection.mode,
        checkpoints=selection.checkpoints,
        system=seen.system,
        turns=seen.turns,
        dropped=[one.number for one in seen.dropped],
        tokens_estimated=seen.tokens,
        provider=choice.provider.name if choice else None,
        model=choice.model if choice else None,
        request=choice.request(seen.messages, stream=True) if choice else None,
    )


def _fit_notes(seen: Window, choice: Choice, budget: int) -> list[str]:
    notes = []
    if seen.dropped:
        notes.append(
            f"Left out the oldest {len(seen.dropped)} of {len(seen.dropped) + len(seen.turns)} turns, to fit {choice}. "
            f"A checkpoint would keep what they decided."
        )
    return notes + choice.overflow_notes(seen.tokens, budget)


async def chat(
    context: Dispatcher,
    name: str,
    message: str,
    provider: str | None = None,
    model: str | None = None,
    on_text: OnText | None = None,
) -> ChatReply:
    if not message.strip():
        raise InputError("The message is empty. Write something.")
    session, selection = await asyncio.to_thread(_load, context.database, name)
    choice = choose(context.settings, session, provider, model)
    budget, learned = await asyncio.to_thread(_budget, context.settings, session, choice), {}
    last = selection.turns[-1:]
    parent = Parent(last[0].node_id, last[0].attempt_id, "header") if last else Parent(rule="header")
    while True:
        seen = window(selection, message, budget)
        notes = _fit_notes(seen, choice, budget)
        try:
            reply, branch = await ask(
                context, choice, choice.request(seen.messages, stream=True), parent, notes, on_text
            )
            break
        except TooLongError:
            if not seen.turns:
                raise
            budget = learned[str(choice)] = seen.tokens * 3 // 4
    if branch.turn.finish_reason in ("length", "max_tokens", "max_output_tokens"):
        notes.append("The reply stopped at the model's length limit. Ask it to go on.")
    fields = _turn_fields(session, selection, choice, branch) | {
        "message": message,
        "reply": reply,
        "dropped": len(seen.dropped),
    }
    turn, now_at = await asyncio.to_thread(_append, context.database, session, fields, learned)
    if turn.number == 1 and (title := await _model_title(context, choice, message, notes)):
        now_at = await asyncio.to_thread(_retitle, context.database, session.id, title)
    return ChatReply(turn, now_at, notes)


def _turn_fields(session: SessionRecord, selection: Selection, choice: Choice, branch: Branch) -> dict[str, Any]:
    return {
        "provider": choice.provider.name,
        "model": choice.model,
        "node_id": branch.node_id,
        "attempt_id": branch.attempt_id,
        "mode": selection.mode,
        "mount": session.mounts if session.mounted else None,
        "checkpoints": [one.id for one in selection.checkpoints],
    }


def _append(
    database: Database, before: SessionRecord, fields: dict[str, Any], learned: dict[str, int]
) -> tuple[ChatTurn, Session]:
    """The turn belongs to the state that it was asked in, whatever happened to the session meanwhile."""
    with database.write() as connection:
        session = records.session_named(connection, before.id)
        turn = ChatTurn(number=session.turns + 1, created_at=now(), **fields)
        tables.add_turn(connection, session.id, turn.number, turn.attempt_id, records.encoded(turn))
        unmoved = (session.space_id, session.branch, session.seen) == (before.space_id, before.branch, before.seen)
        return turn, changed(
            connection,
            session,
            turns=turn.number,
            title=session.title or _shortened(turn.message),
            provider=turn.provider,
            models={**session.models, turn.provider: turn.model},
            budgets=session.budgets | learned,
            seen=turn.checkpoints[-1] if turn.mode == "HEAD" and unmoved else session.seen,
        )


def _shortened(text: str) -> str:
    line = one_line(text.strip())
    return line if len(line) <= _TITLE_CHARACTERS else line[: _TITLE_CHARACTERS - 1].rstrip() + "…"


def _retitle(database: Database, session_id: str, title: str) -> Session:
    with database.write() as connection:
        return changed(connection, records.session_named(connection, session_id), title=title)


async def _model_title(context: Dispatcher, chatting: Choice, message: str, notes: list[str]) -> str | None:
    with suppress(ForkMindError, TimeoutError):
        if (choice := background(context.settings)) is None:
            return None
        if choice.provider != chatting.provider:  # The caller's key was meant for the other one.
            context = replace(context, keys=Keys())
        request = choice.request(
            [Message("system", (Text(_TITLING),)), Message("user", (Text(message[:2000]),))], False
        )
        async with asyncio.timeout(_TITLE_PATIENCE_S):
            text, _ = await ask(context, choice, request, Parent(rule="header"), [])
        return _shortened(text.rpartition("</think>")[2].strip().partition("\n")[0].strip("\"'#* "))
    notes.append("The background model gave no title, so the session is titled from its first message.")
    return None
