"""The options that several commands share, and how a command gets its settings and its store."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from forkmind.settings import Settings
    from forkmind.store.database import Database

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Confirm the deletion.")]
Limit = Annotated[int, Option("--limit", "-n", help="How many to show, up to 1,000.")]
Cursor = Annotated[str | None, Option(help="Go on from where the last page ended.")]
InRun = Annotated[str | None, Option("--run", help="Only this run: a name, an id or `last`.")]
OfModel = Annotated[str | None, Option("--model", help="Only calls that asked for this model.")]
WithTool = Annotated[str | None, Option("--tool", help="Only replies that call this tool.")]
InState = Annotated[str | None, Option("--state", help="Only `complete`, `error` or `incomplete` calls.")]
ByAuthor = Annotated[str | None, Option("--author", help="Only this user's.")]
Since = Annotated[str | None, Option(help="From this age (30m, 2h, 7d) or date on.")]
Until = Annotated[str | None, Option(help="Up to this age or date.")]


def current_settings(host: str | None = None, port: int | None = None) -> "Settings":
    """Load the settings for the working directory and the environment. `host` and `port` override them."""
    from forkmind.settings import load_settings

    return load_settings(Path.cwd(), os.environ, host=host, port=port)


@contextmanager
def open_store(settings: "Settings | None" = None, *, to_record: bool = False) -> Iterator["Database"]:
    """Open the project's database for the length of a `with` block."""
    from forkmind.history.files.opening import open_database

    with closing(open_database(settings or current_settings(), to_record=to_record)) as database:
        yield database
