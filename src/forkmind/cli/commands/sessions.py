"""`forkmind session`: make and arrange chats, and see what the model is sent in them. `chat.py` does the talking."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, ByAuthor, Cursor, Limit, Yes, current_settings, open_store
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.wording import count

if TYPE_CHECKING:
    from forkmind.spaces.models import Session, SessionContext

_NONE_YET = "There are no sessions. Begin with `forkmind session create NAME`."

Name = Annotated[str, Argument(metavar="NAME", help="The session.")]
CheckpointId = Annotated[str, Argument(metavar="CHECKPOINT", help="An id, or its start.")]
Provider = Annotated[str | None, Option("--provider", help="Default: the session's last, else the configured one.")]
ModelName = Annotated[
    str | None, Option("--model", help="Default: the last with that provider, else the configured one.")
]


def session_status(session: "Session") -> str:
    """Say on one line where a session is, what its model sees and how long it is."""
    place = f"{session.space}/{session.branch}" if session.space else "no space"
    mode = f"{session.mode} {session.checkpoint}" if session.checkpoint else session.mode
    return wording.joined(session.name, place, mode, count(session.turns, "turn"))


def _print_session(session: "Session", as_json: bool) -> None:
    terminal.print_result(session, as_json, session_status(session))


def create(
    name: Name,
    space: Annotated[str | None, Option(help="The space to work in.")] = None,
    branch: Annotated[str | None, Option(help="The space's branch. Default: main.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start a chat, in a space or on its own."""
    from forkmind.access.authors import own_author
    from forkmind.spaces import sessions

    settings = current_settings()
    with open_store(settings) as database:
        session = sessions.create_session(database, name, space, branch, author=own_author(settings, database))
    _print_session(session, as_json)


def list_(
    space: Annotated[str | None, Option(help="Only this space's.")] = None,
    author: ByAuthor = None,
    limit: Limit = 1000,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List sessions, last used first."""
    from forkmind.spaces.sessions import list_sessions

    with open_store() as database:
        page = list_sessions(database, space, limit, cursor, author=author)
    has_authors = any(session.author for session in page.items)
    rows = [
        (
            session.name,
            session.space,
            session.branch,
            session.mode,
            session.checkpoint,
            str(session.turns),
            wording.local_time(session.updated_at),
            *([session.author] if has_authors else []),
            session.title,
        )
        for session in page.items
    ]
    terminal.print_page(
        page,
        as_json,
        headings=(
            "name",
            "space",
            "branch",
            "mode",
            "checkpoint",
            "turns",
            "used",
            *(["author"] if has_authors else []),
            "title",
        ),
        rows=rows,
        if_empty=_NONE_YET if author is None else "No session has that author.",
    )


def search(
    query: Annotated[str, Argument(metavar="PHRASE", help="Case and spacing do not count.")],
    space: Annotated[str | None, Option(help="Only this space's.")] = None,
    limit: Limit = 1000,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """Find sessions by what was said in them, or by their title or name."""
    from forkmind.spaces.finding import search_sessions

    with open_store() as database:
        page = search_sessions(database, query, space, limit, cursor)
    rows = [
        (
            hit.session.name,
            hit.session.space,
            _first_of(hit.turns),
            wording.local_time(hit.said_at or hit.session.updated_at),
            hit.snippet,
        )
        for hit in page.items
    ]
    terminal.print_page(
        page, as_json, headings=("name", "space", "turn", "when", "text"), rows=rows, if_empty="No session has that."
    )


def _first_of(turns: list[int]) -> str | None:
    if len(turns) > 1:
        return f"{turns[0]} and {len(turns) - 1} more"
    return str(turns[0]) if turns else None


def of(ref: Annotated[str, Argument(metavar="REF", help="A node or an attempt.")], as_json: AsJson = False) -> None:
    """Name the session and the turn in which a node was asked."""
    from forkmind.spaces.finding import session_of

    with open_store() as database:
        found = session_of(database, ref)
    text = f"Turn {found.turn} of {session_status(found.session)}" if found else "That node is no turn of a session."
    terminal.print_result(found, as_json, text)


def rename(name: Name, new_name: Annotated[str, Argument(metavar="NEW_NAME")], as_json: AsJson = False) -> None:
    """Give a session another name."""
    from forkmind.spaces import sessions

    with open_store() as database:
        session = sessions.update_session(database, name, new_name=new_name)
    _print_session(session, as_json)


def attach(
    name: Name,
    space: Annotated[str, Argument()],
    branch: Annotated[str | None, Option(help="Default: main.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put a session on a space's branch."""
    from forkmind.spaces import sessions

    with open_store() as database:
        session = sessions.update_session(database, name, space, branch)
    _print_session(session, as_json)


def set_(
    name: Name,
    scope: Annotated[int, Option(metavar="1|3", help="How many checkpoints the model sees.")],
    as_json: AsJson = False,
) -> None:
    """Set a session's memory scope."""
    from forkmind.spaces import sessions

    with open_store() as database:
        session = sessions.update_session(database, name, scope=scope)
    _print_session(session, as_json)


def mount(name: Name, checkpoint: CheckpointId, as_json: AsJson = False) -> None:
    """Continue from exactly this checkpoint, and nothing else."""
    from forkmind.spaces import sessions

    with open_store() as database:
        session = sessions.mount(database, name, checkpoint)
    _print_session(session, as_json)


def unmount(name: Name, as_json: AsJson = False) -> None:
    """Go back to the branch's head, leaving behind the turns made while mounted."""
    from forkmind.spaces import sessions

    with open_store() as database:
        session = sessions.unmount(database, name)
    _print_session(session, as_json)


def fork(
    checkpoint: CheckpointId,
    name: Annotated[str, Option("--name", "-n", help="For the session and its branch.")],
    as_json: AsJson = False,
) -> None:
    """Start a new session, on a new branch, from a checkpoint."""
    from forkmind.access.authors import own_author
    from forkmind.spaces import sessions

    settings = current_settings()
    with open_store(settings) as database:
        session = sessions.fork_session(database, checkpoint, name, author=own_author(settings, database))
    _print_session(session, as_json)


def rm(name: Name, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a session and its turns. Its checkpoints and recorded calls stay."""
    from forkmind.spaces import sessions

    with open_store() as database:
        session = sessions.remove_session(database, name, yes)
    terminal.print_result(session, as_json, f"Removed {session_status(session)}")


def context(
    name: Name,
    message: Annotated[str | None, Option("--message", "-m", help="With this next message.")] = None,
    provider: Provider = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Print exactly what the model would be sent."""
    from forkmind.spaces.chatting import preview

    settings = current_settings()
    with open_store(settings) as database:
        session_context = preview(settings, database, name, message, provider, model)
    if as_json:
        terminal.print_json(session_context)
    else:
        _print_context(session_context, message)


def _print_context(context: "SessionContext", next_message: str | None) -> None:
    facts = [context.mode, context.provider, context.model, f"about {count(context.tokens_estimated, 'token')}"]
    if context.dropped:
        facts.append(f"{count(len(context.dropped), 'older turn')} left out to fit")
    terminal.note(wording.joined(*facts))

    _print_message("system", context.system)
    for turn in context.turns:
        _print_message("user", turn.message)
        _print_message("assistant", turn.reply)
    _print_message("user", next_message)


def _print_message(role: str, text: str | None) -> None:
    if text:
        terminal.console().print(terminal.plain(role, "bold"))
        print(terminal.printable(text), end="\n\n")


COMMANDS: list[Callable[..., None]] = [
    create,
    list_,
    search,
    of,
    context,
    rename,
    attach,
    set_,
    mount,
    unmount,
    fork,
    rm,
]
