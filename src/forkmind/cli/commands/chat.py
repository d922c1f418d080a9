"""`forkmind chat`: talk to a model in a session, with one message or interactively."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.commands.sessions import ModelName, Name, Provider, session_status
from forkmind.cli.inputs import MAX_PROSE_BYTES, read_input
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.remedies import with_flags
from forkmind.errors import ForkMindError, InputError

if TYPE_CHECKING:
    from forkmind.settings import Settings
    from forkmind.spaces.background_title import BackgroundTitle
    from forkmind.spaces.models import ChatReply
    from forkmind.store.database import Database

_TITLE_PATIENCE_S = 2  # How long the command waits for a title once it has nothing else to do.


def chat(
    name: Name,
    message: Annotated[str | None, Option("--message", "-m", help="Send this and exit. `-` reads stdin.")] = None,
    provider: Provider = None,
    model: ModelName = None,
    key: edit_flags.Key = None,
    as_json: AsJson = False,
) -> None:
    """Chat in a session. Without a message it is interactive: `/model PROVIDER [MODEL]` switches, `/quit` ends."""
    settings = current_settings()
    with open_store(settings) as database:
        terminal_chat = _TerminalChat(
            settings=settings,
            database=database,
            session_name=name,
            provider=provider,
            model=model,
            key=key,
            as_json=as_json,
        )
        if message == "-":
            message, _ = read_input("-", MAX_PROSE_BYTES)
        if message is not None:
            reply = terminal_chat.send(message)
            terminal_chat.report(terminal_chat.finish_title() or reply)
            return
        try:
            all_succeeded = terminal_chat.interact()
        finally:
            terminal_chat.finish_title()
    if not all_succeeded and not sys.stdin.isatty():
        raise Exit(1)


@dataclass(kw_only=True)
class _TerminalChat:
    """A session as `forkmind chat` talks in it, with the provider, model and key that its next message will use."""

    settings: "Settings"
    database: "Database"
    session_name: str
    provider: str | None
    model: str | None
    key: str | None = field(repr=False)
    as_json: bool
    titling: "BackgroundTitle | None" = None

    def send(self, message: str) -> "ChatReply":
        """Send one message, and print the reply as it arrives. After a session's first turn, titling begins."""
        from forkmind.spaces import chatting
        from forkmind.spaces.background_title import BackgroundTitle
        from forkmind.timetravel.edit.dispatch import run_blocking

        has_printed = False

        def print_piece(piece: str) -> None:
            nonlocal has_printed
            has_printed = True
            print(terminal.printable(piece), end="", flush=True)

        work = partial(
            chatting.take_turn,
            name=self.session_name,
            message=message,
            provider=self.provider,
            model=self.model,
            on_text=None if self.as_json else print_piece,
        )
        try:
            reply = run_blocking(self.settings, self.database, self.key, work)
        finally:
            if has_printed:  # So that an error starts on its own line.
                print(flush=True)
        if reply.turn.number == 1:
            self.titling = BackgroundTitle(self.settings, self.database, self.key, reply)
        return reply

    def finish_title(self) -> "ChatReply | None":
        """End the titling, if this chat began it. Returns the first reply as it then stands."""
        return self.titling.finish(_TITLE_PATIENCE_S) if self.titling else None

    def report(self, reply: "ChatReply") -> None:
        """Print what follows a reply's text."""
        if self.as_json:
            terminal.print_json(reply)
        terminal.notes(reply.notes)

    def interact(self) -> bool:
        """Act on each line that is typed, until the user ends the chat. Returns whether none of them failed."""
        from forkmind.spaces.sessions import get_session

        status = session_status(get_session(self.database, self.session_name))
        terminal.note(f"{status}. /model PROVIDER [MODEL] switches, /quit ends.")
        all_succeeded = True
        for line in _typed_lines():
            before = get_session(self.database, self.session_name)
            first_word, *other_words = line.split()
            try:
                if first_word == "/model":
                    self._switch_model(other_words, before.provider)
                else:
                    self.report(self.send(line))
            except ForkMindError as error:
                all_succeeded = False
                terminal.notes([with_flags(error)])
            except KeyboardInterrupt:
                # Ctrl-C may come just after the turn was stored.
                was_kept = get_session(self.database, self.session_name).turns > before.turns
                terminal.note("Stopped. The turn was kept." if was_kept else "Stopped. That turn was not kept.")
        return all_succeeded

    def _switch_model(self, words: list[str], last_provider: str | None) -> None:
        """Carry out `/model PROVIDER [MODEL]`. `last_provider` is the one that the session last talked to."""
        from forkmind.spaces import chatting

        if len(words) not in (1, 2):
            raise InputError("Write /model PROVIDER, or /model PROVIDER MODEL.")
        provider = words[0]
        model = words[1] if len(words) == 2 else None
        chosen = chatting.preview(self.settings, self.database, self.session_name, None, provider, model)
        current_provider = self.provider or last_provider or self.settings.chat.provider
        if chosen.provider != current_provider:
            self.key = None  # It was for the other provider.
        self.provider = chosen.provider
        self.model = chosen.model
        terminal.note(f"Now talking to {self.provider}/{self.model}.")


def _typed_lines() -> Iterator[str]:
    """Yield the lines of stdin that are not empty, until `/quit`, Ctrl-C or the end."""
    with suppress(ImportError):
        import readline  # noqa: F401  Gives input() its line editing.
    prompt = "> " if sys.stdin.isatty() else ""
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            line = input(prompt).strip()
            if line in ("/quit", "/exit"):
                return
            if line:
                yield line
