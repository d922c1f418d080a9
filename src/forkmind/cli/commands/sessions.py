"""`forkmind session` and `forkmind chat`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.options import AsJson, Cursor, Limit, Yes, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import count, printable
from forkmind.errors import ForkMindError, InputError

if TYPE_CHECKING:
    from forkmind.spaces.models import Session

Name = Annotated[str, Argument(metavar="NAME", help="The session.")]
CheckpointId = Annotated[str, Argument(metavar="CHECKPOINT", help="An id, or its start.")]
Provider = Annotated[str | None, Option("--provider", help="Default: the session's last, else the configured one.")]
ModelName = Annotated[
    str | None, Option("--model", help="Default: the last with that provider, else the configured one.")
]


def _status(session: "Session") -> str:
    place = f"{session.space}/{session.branch}" if session.space else "no space"
    return terminal.joined(
        session.name, place, f"{session.mode} {session.checkpoint or ''}".strip(), count(session.turns, "turn")
    )


def _apply(action: str, as_json: bool, *args: object, **options: object) -> None:
    from forkmind.spaces import sessions

    with opened() as database:
        session = getattr(sessions, action)(database, *args, **options)
    terminal.print_json(session) if as_json else print(
        printable("Removed " * action.startswith("remove") + _status(session))
    )


def create(
    name: Name, space: Annotated[str | None, Option(help="The space to work in.")] = None, as_json: AsJson = False
) -> None:
    """Start a chat, in a space or on its own."""
    _apply("create_session", as_json, name, space)


def list_(
    space: Annotated[str | None, Option(help="Only this space's.")] = None,
    limit: Limit = 1000,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List sessions, last used first."""
    from forkmind.spaces.sessions import list_sessions

    with opened() as database:
        page = list_sessions(database, space, limit, cursor)
    rows = [
        (one.name, one.space, one.branch, one.mode, one.checkpoint, str(one.turns), one.title) for one in page.items
    ]
    headings = ("name", "space", "branch", "mode", "checkpoint", "turns", "title")
    terminal.print_page(
        page, as_json, headings, rows, "There are no sessions. Begin with `forkmind session create NAME`."
    )


def attach(
    name: Name,
    space: Annotated[str, Argument()],
    branch: Annotated[str | None, Option(help="Default: main.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put a session on a space's branch."""
    _apply("update_session", as_json, name, space, branch)


def set_(
    name: Name,
    scope: Annotated[int, Option(metavar="1|3", help="How many checkpoints the model sees.")],
    as_json: AsJson = False,
) -> None:
    """Set a session's memory scope."""
    _apply("update_session", as_json, name, scope=scope)


def mount(name: Name, checkpoint: CheckpointId, as_json: AsJson = False) -> None:
    """Continue from exactly this checkpoint, and nothing else."""
    _apply("mount", as_json, name, checkpoint)


def unmount(name: Name, as_json: AsJson = False) -> None:
    """Go back to the branch's head, leaving behind the turns made while mounted."""
    _apply("unmount", as_json, name)


def fork(
    checkpoint: CheckpointId,
    name: Annotated[str, Option("--name", "-n", help="For the session and its branch.")],
    as_json: AsJson = False,
) -> None:
    """Start a new session, on a new branch, from a checkpoint."""
    _apply("fork_session", as_json, checkpoint, name)


def rm(name: Name, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a session and its turns. Its checkpoints and recorded calls stay."""
    _apply("remove_session", as_json, name, yes)


def context(
    name: Name,
    message: Annotated[str | None, Option("--message", "-m", help="With this next message.")] = None,
    provider: Provider = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Print exactly what the model would be sent."""
    from forkmind.spaces.chatting import preview

    with opened(settings := current_settings()) as database:
        seen = preview(settings, database, name, message, provider, model)
    if as_json:
        terminal.print_json(seen)
        return
    dropped = f"{count(len(seen.dropped), 'older turn')} left out to fit" if seen.dropped else None
    terminal.note(
        terminal.joined(seen.mode, seen.provider, seen.model, f"about {count(seen.tokens_estimated, 'token')}", dropped)
    )
    turns = (pair for turn in seen.turns for pair in (("user", turn.message), ("assistant", turn.reply)))
    for role, text in (("system", seen.system), *turns, ("user", message)):
        if text:
            terminal.console().print(terminal.plain(role, "bold"))
            print(printable(text), end="\n\n")


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  Gives input() its line editing.
    with suppress(EOFError, KeyboardInterrupt):
        while (line := input("> " if sys.stdin.isatty() else "").strip()) not in ("/quit", "/exit"):
            yield from [line] if line else []


def chat(
    name: Name,
    message: Annotated[str | None, Option("--message", "-m", help="Send this and exit. `-` reads stdin.")] = None,
    provider: Provider = None,
    model: ModelName = None,
    key: edit_flags.Key = None,
    as_json: AsJson = False,
) -> None:
    """Chat in a session. Without a message it is interactive: `/model PROVIDER [MODEL]` switches, `/quit` ends."""
    from forkmind.cli.inputs import read_input
    from forkmind.spaces import chatting
    from forkmind.spaces.sessions import get_session
    from forkmind.timetravel.edit.dispatch import run_blocking

    def say(text: str) -> None:
        shown: list[str] = []

        def show(piece: str) -> None:
            shown.append(piece)
            print(printable(piece), end="", flush=True)

        work = partial(
            chatting.chat, name=name, message=text, provider=provider, model=model, on_text=None if as_json else show
        )
        try:
            reply = run_blocking(settings, database, key, work)
        finally:
            if shown:  # So that an error starts on its own line.
                print(flush=True)
        if as_json:
            terminal.print_json(reply)
        terminal.notes(reply.notes)

    with opened(settings := current_settings()) as database:
        if message is not None:
            return say(read_input("-", 64 << 20)[0] if message == "-" else message)
        terminal.note(f"{_status(get_session(database, name))}. /model PROVIDER [MODEL] switches, /quit ends.")
        failed = False
        for line in _typed_lines():
            before = get_session(database, name)
            try:
                command, *words = line.split()
                if command != "/model":
                    say(line)
                elif len(words) in (1, 2):
                    chosen = chatting.preview(settings, database, name, None, *words)
                    if chosen.provider != (provider or before.provider or settings.chat.provider):
                        key = None  # It was for the other provider.
                    provider, model = chosen.provider, chosen.model
                    terminal.note(f"Now talking to {provider}/{model}.")
                else:
                    raise InputError("Write /model PROVIDER, or /model PROVIDER MODEL.")
            except ForkMindError as error:
                failed = True
                terminal.notes([str(error)])
            except KeyboardInterrupt:
                kept = get_session(database, name).turns > before.turns  # The wait for a title comes after the turn.
                terminal.note("Stopped. The turn was kept." if kept else "Stopped. That turn was not kept.")
    raise Exit(1 if failed and not sys.stdin.isatty() else 0)


COMMANDS: list[Callable[..., None]] = [create, list_, context, attach, set_, mount, unmount, fork, rm]
TOP_LEVEL: list[Callable[..., None]] = [chat]
