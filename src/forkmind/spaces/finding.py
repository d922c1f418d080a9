"""Finding sessions by what was said in them or by a call that they made, and the calls behind a checkpoint."""

import re

from forkmind.errors import InputError
from forkmind.history import space_records as records
from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT, page_of
from forkmind.history.read.previews import without_marks
from forkmind.history.read.refs import attempt_ref, resolve
from forkmind.history.space_records import ChatTurn, SessionRecord
from forkmind.spaces.models import SessionHit, SessionTurn
from forkmind.spaces.sessions import describe_session, last_used_first
from forkmind.store import spaces as tables
from forkmind.store.database import Connection, Database
from forkmind.store.rows import storable

_CHARACTERS_BEFORE = 20
_CHARACTERS_AFTER = 80
_MARK_REACH = 400  # How far from a match the other end of a Markdown mark is looked for.


def search_sessions(
    database: Database, query: str, space: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
) -> Page[SessionHit]:
    """List the sessions that have a phrase in a turn, their title or their name, last used first.

    Case and spacing do not count.
    """
    words = query.split()
    if not words:
        raise InputError("There is nothing to search for. Give a word or a phrase.")
    phrase = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    with database.read() as connection:
        hits = [_hit(connection, session, phrase) for session in last_used_first(connection, space)]
    return page_of([hit for hit in hits if hit], limit, cursor)


def _hit(connection: Connection, session: SessionRecord, phrase: re.Pattern[str]) -> SessionHit | None:
    turns = [turn for turn in records.turns_of(connection, session.id) if _match_in(turn, phrase)]
    in_heading = phrase.search(session.title or "") or phrase.search(session.name)
    match = _match_in(turns[0], phrase) if turns else in_heading
    if not match:
        return None
    before, found, after = _snippet_parts(_unmarked(match))
    return SessionHit(
        session=describe_session(connection, session),
        turns=[turn.number for turn in turns],
        said_at=turns[0].created_at if turns else None,
        snippet=before + found + after,
        start=len(before),
        end=len(before) + len(found),
    )


def _match_in(turn: ChatTurn, phrase: re.Pattern[str]) -> re.Match[str] | None:
    return phrase.search(turn.message) or phrase.search(turn.reply)


def _unmarked(match: re.Match[str]) -> re.Match[str]:
    """Find a match again in its text on one line, without Markdown marks. They stay if the phrase needs them."""
    nearby = match.string[max(0, match.start() - _MARK_REACH) : match.end() + _MARK_REACH]
    line = storable(" ".join(nearby.split()))
    return match.re.search(without_marks(line)) or match.re.search(line) or match


def _snippet_parts(match: re.Match[str]) -> tuple[str, str, str]:
    """Return some text before a match, the match, and some text after it."""
    before = match.string[: match.start()]
    after = match.string[match.end() :]
    if len(before) > _CHARACTERS_BEFORE:
        before = "…" + before[-_CHARACTERS_BEFORE:].lstrip()
    if len(after) > _CHARACTERS_AFTER:
        after = after[:_CHARACTERS_AFTER].rstrip() + "…"
    return before, match[0], after


def session_of(database: Database, ref: str) -> SessionTurn | None:
    """Return the session and the turn in which a node was asked, if it was asked in one.

    Sessions that open alike share a node. The attempt that the ref names decides, or else the newest that is a turn.
    """
    with database.read() as connection:
        located = resolve(connection, ref)
        attempt_ids = [attempt.id for attempt in (located.attempt, *reversed(located.attempts))]
        for attempt_id in attempt_ids:
            if found := tables.turn_answered_by(connection, attempt_id):
                session_id, number = found
                session = records.session_named(connection, session_id)
                return SessionTurn(session=describe_session(connection, session), turn=number)
    return None


def source_refs(database: Database, checkpoint_ref: str) -> list[str]:
    """Return a ref for each node that a checkpoint came from: `ID@N` for a stored turn, and else the id alone."""
    with database.read() as connection:
        checkpoint = records.checkpoint_named(connection, checkpoint_ref)
        refs = {}
        for session in records.all_sessions(connection):
            if checkpoint.session not in (session.name, *session.former_names):
                continue
            for turn in records.turns_of(connection, session.id):
                # A later session may have taken the name.
                if turn.number in checkpoint.turns and turn.created_at <= checkpoint.created_at:
                    refs[turn.node_id] = attempt_ref(connection, turn.node_id, turn.attempt_id)
    return [refs.get(node_id, node_id) for node_id in checkpoint.nodes]
