"""A chat turn: select the context, ask the model, append the turn. A call that fails appends nothing."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from forkmind.errors import ForkMindError, InputError, NotFoundError
from forkmind.history import space_records as records
from forkmind.history.read.previews import without_marks
from forkmind.history.space_records import ChatTurn, SessionRecord
from forkmind.history.write.lineage import Parent
from forkmind.history.write.passages import one_line
from forkmind.providers.keys import Keys
from forkmind.settings import Settings
from forkmind.spaces.context import Selection, Window, fit_window, text_message
from forkmind.spaces.model_calls import OnText, TooLongError, ask
from forkmind.spaces.model_choice import ChosenModel, background_model, chat_model
from forkmind.spaces.models import ChatReply, Session, SessionContext
from forkmind.spaces.sessions import describe_session, now, save_session, selection_of
from forkmind.store import spaces as tables
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.wire.limits import OUTPUT_LIMIT_REASONS

NO_TITLE_NOTE = "The background model gave no title, so the session is titled from its first message."

_NO_LIMIT = 1 << 62
_TITLE_CHARACTERS = 60
_TITLE_PATIENCE_S = 20
_TITLE_INSTRUCTIONS = (
    "Write a title of at most six words for a chat that opens with the user's message. Reply with only the title."
)


@dataclass(frozen=True, kw_only=True)
class _Exchange:
    """A message with the model's reply, before it becomes a turn."""

    model: ChosenModel
    message: str
    reply: str
    branch: Branch
    dropped_turns: int
    learned_budget: int | None  # Set if the model refused a longer request.
    notes: list[str]


def preview(
    settings: Settings,
    database: Database,
    name: str,
    message: str | None = None,
    provider: str | None = None,
    model: str | None = None,
) -> SessionContext:
    """Show what a session's model would see, without calling it."""
    session, selection = _load(database, name)
    try:
        chosen = chat_model(settings, database, session, provider, model)
    except InputError:
        if provider or model:
            raise
        chosen = None
    budget = _budget(settings, session, chosen) if chosen else _NO_LIMIT
    window = fit_window(selection, message, budget)
    return SessionContext(
        mode=selection.mode,
        checkpoints=selection.checkpoints,
        system=window.system,
        turns=window.turns,
        dropped=[turn.number for turn in window.dropped],
        tokens_estimated=window.tokens,
        provider=chosen.provider.name if chosen else None,
        model=chosen.model if chosen else None,
        request=chosen.request(window.messages, stream=True) if chosen else None,
    )


async def chat(
    dispatcher: Dispatcher,
    name: str,
    message: str,
    provider: str | None = None,
    model: str | None = None,
    on_text: OnText | None = None,
) -> ChatReply:
    """Send a message in a session, add the turn, and title the session if that turn is its first.

    `on_text` gets the reply piece by piece.
    """
    reply = await take_turn(dispatcher, name, message, provider, model, on_text)
    return await add_title(dispatcher, reply)


async def take_turn(
    dispatcher: Dispatcher,
    name: str,
    message: str,
    provider: str | None = None,
    model: str | None = None,
    on_text: OnText | None = None,
) -> ChatReply:
    """Send a message in a session, and add the turn."""
    if not message.strip():
        raise InputError("The message is empty. Write something.")
    database = dispatcher.database
    session, selection = await asyncio.to_thread(_load, database, name)
    chosen = await asyncio.to_thread(chat_model, dispatcher.settings, database, session, provider, model)
    budget = await asyncio.to_thread(_budget, dispatcher.settings, session, chosen)
    exchange = await _ask_until_it_fits(dispatcher, chosen, selection, message, budget, on_text)
    notes = exchange.notes
    if exchange.branch.turn.finish_reason in OUTPUT_LIMIT_REASONS:
        notes.append("The reply stopped at the model's length limit. Ask it to go on.")
    turn, updated_session = await asyncio.to_thread(
        _append_turn, database, session, selection, exchange, dispatcher.sender.author
    )
    return ChatReply(turn=turn, session=updated_session, notes=notes)


async def add_title(dispatcher: Dispatcher, reply: ChatReply) -> ChatReply:
    """After a session's first turn, have the background model title it. Returns the reply as it then stands."""
    if reply.turn.number != 1:
        return reply
    session = reply.session
    notes = list(reply.notes)
    title = await _title_by_model(dispatcher, reply.turn, notes)
    if title:
        with suppress(NotFoundError):  # The session was deleted meanwhile.
            session = await asyncio.to_thread(_set_title, dispatcher.database, session.id, title)
    return ChatReply(turn=reply.turn, session=session, notes=notes)


def _load(database: Database, name: str) -> tuple[SessionRecord, Selection]:
    with database.read() as connection:
        session = records.session_named(connection, name)
        return session, selection_of(connection, session)


def _budget(settings: Settings, session: SessionRecord, chosen: ChosenModel) -> int:
    """Return how many tokens a request may have. A configured window beats what was learned from a refusal."""
    learned = session.budgets.get(str(chosen))
    if learned and chosen.model not in settings.chat.context_tokens:
        return learned
    return chosen.budget(settings)


async def _ask_until_it_fits(
    dispatcher: Dispatcher, chosen: ChosenModel, selection: Selection, message: str, budget: int, on_text: OnText | None
) -> _Exchange:
    """Ask the model. Each time that it refuses the request for its length, try again with a quarter less."""
    parent = Parent(rule="header")
    if selection.turns:
        last_turn = selection.turns[-1]
        parent = Parent(last_turn.node_id, last_turn.attempt_id, "header")
    learned_budget = None
    while True:
        window = fit_window(selection, message, budget)
        notes = _fit_notes(window, chosen, budget)
        request = chosen.request(window.messages, stream=True)
        try:
            reply, branch = await ask(dispatcher, chosen, request, parent, notes, on_text)
        except TooLongError:
            if not window.turns:
                raise
            budget = window.tokens * 3 // 4
            learned_budget = budget
            continue
        return _Exchange(
            model=chosen,
            message=message,
            reply=reply,
            branch=branch,
            dropped_turns=len(window.dropped),
            learned_budget=learned_budget,
            notes=notes,
        )


def _fit_notes(window: Window, chosen: ChosenModel, budget: int) -> list[str]:
    notes = []
    if window.dropped:
        total = len(window.dropped) + len(window.turns)
        notes.append(
            f"Left out the oldest {len(window.dropped)} of {total} turns, to fit {chosen}. "
            f"A checkpoint would keep what they decided."
        )
    return notes + chosen.overflow_notes(window.tokens, budget)


def _append_turn(
    database: Database, asked_in: SessionRecord, selection: Selection, exchange: _Exchange, author: str | None
) -> tuple[ChatTurn, Session]:
    """Store a turn. It belongs to the state that it was asked in, whatever happened to the session meanwhile."""
    with database.write() as connection:
        session = records.session_named(connection, asked_in.id)
        turn = ChatTurn(
            number=session.turns + 1,
            created_at=now(),
            provider=exchange.model.provider.name,
            model=exchange.model.model,
            node_id=exchange.branch.node_id,
            attempt_id=exchange.branch.attempt_id,
            mode=selection.mode,
            mount=asked_in.mounts if asked_in.mounted else None,
            checkpoints=[checkpoint.id for checkpoint in selection.checkpoints],
            message=exchange.message,
            reply=exchange.reply,
            dropped=exchange.dropped_turns,
            author=author,
        )
        tables.add_turn(connection, session.id, turn.number, turn.attempt_id, records.encoded(turn))
        budgets = dict(session.budgets)
        if exchange.learned_budget is not None:
            budgets[str(exchange.model)] = exchange.learned_budget
        seen = session.seen
        if turn.mode == "HEAD" and not _has_moved(session, asked_in):
            seen = turn.checkpoints[-1]  # The model has now read this head, so a checkpoint may build on it.
        updated_session = save_session(
            connection,
            session,
            turns=turn.number,
            title=session.title or _as_title(turn.message),
            provider=turn.provider,
            models={**session.models, turn.provider: turn.model},
            budgets=budgets,
            seen=seen,
        )
        return turn, updated_session


def _has_moved(session: SessionRecord, earlier: SessionRecord) -> bool:
    return session.space_id != earlier.space_id or session.branch != earlier.branch or session.seen != earlier.seen


def _as_title(text: str) -> str:
    line = without_marks(one_line(text.strip()))
    if len(line) <= _TITLE_CHARACTERS:
        return line
    return line[: _TITLE_CHARACTERS - 1].rstrip() + "…"


def _set_title(database: Database, session_id: str, title: str) -> Session:
    with database.write() as connection:
        session = records.session_named(connection, session_id)
        if session.title is None:  # The first turn was erased meanwhile, and the title would quote it.
            return describe_session(connection, session)
        return save_session(connection, session, title=title)


async def _title_by_model(dispatcher: Dispatcher, first_turn: ChatTurn, notes: list[str]) -> str | None:
    """Have the background model title a session, if there is one. A failure only adds a note."""
    try:
        titling = background_model(dispatcher.settings)
        if titling is None:
            return None
        if titling.provider.name != first_turn.provider:  # The caller's key was meant for the chat's provider.
            dispatcher = replace(dispatcher, keys=Keys())
        messages = [text_message("system", _TITLE_INSTRUCTIONS), text_message("user", first_turn.message[:2000])]
        request = titling.request(messages, stream=False)
        async with asyncio.timeout(_TITLE_PATIENCE_S):
            text, _ = await ask(dispatcher, titling, request, Parent(rule="header"), notes=[])
    except (ForkMindError, TimeoutError):
        notes.append(NO_TITLE_NOTE)
        return None
    after_reasoning = text.rpartition("</think>")[2]
    first_line = after_reasoning.strip().partition("\n")[0]
    return _as_title(first_line.strip("\"'#* "))
