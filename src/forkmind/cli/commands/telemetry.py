"""`forkmind otlp`: send recorded attempts to an OpenTelemetry receiver."""

import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import (
    AsJson,
    ByAuthor,
    InRun,
    InState,
    OfModel,
    Since,
    Until,
    WithTool,
    current_settings,
    open_store,
)
from forkmind.cli.render import terminal
from forkmind.cli.render.wording import count
from forkmind.errors import ForkMindError

if TYPE_CHECKING:
    from forkmind.store.listing import Filter
    from forkmind.telemetry.exporter import Exporter

_POLL_S = 0.5


def otlp(
    endpoint: Annotated[str, Argument(help="An OTLP/HTTP receiver, such as `http://localhost:4318`.")],
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
    author: ByAuthor = None,
    since: Since = None,
    until: Until = None,
    content: Annotated[bool, Option("--content", help="Also send prompts, replies and tool calls.")] = False,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on sending new attempts, until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send attempts to an OpenTelemetry receiver, as one span each."""
    from forkmind.history.read.listing import Where
    from forkmind.telemetry.exporter import Exporter

    settings = current_settings()
    with open_store(settings) as database:
        exporter = Exporter(settings, database, endpoint, "ENDPOINT", content=content)
        with database.read() as connection:
            where = Where(run=run, model=model, tool=tool, state=state, author=author, since=since, until=until)
            attempt_filter = where.resolved(connection)
        try:
            if follow:
                _send_until_interrupted(exporter, attempt_filter)
            else:
                exporter.send_all(0, attempt_filter)
        except ForkMindError:
            if exporter.sent:
                terminal.note(f"forkmind: Sent {count(exporter.sent, 'span')} before this.")
            raise
    result = {"endpoint": exporter.url, "spans": exporter.sent, "rejected": exporter.rejected}
    terminal.print_result(result, as_json, f"Sent {count(exporter.sent, 'span')} to {exporter.url}")
    if exporter.rejected:
        raise ForkMindError(f"{count(exporter.rejected, 'span')} did not arrive, for the reasons above.")


def _send_until_interrupted(exporter: "Exporter", attempt_filter: "Filter") -> None:
    """Send what is stored, and then each new attempt, until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    terminal.note(f"Sending attempts to {exporter.url}, until Ctrl-C.")
    cursor = 0
    with suppress(KeyboardInterrupt):
        while True:
            cursor = exporter.send_all(cursor, attempt_filter)
            time.sleep(_POLL_S)
