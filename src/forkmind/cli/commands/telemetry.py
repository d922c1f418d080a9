"""`forkmind otlp`: attempts to an OpenTelemetry receiver."""

import signal
import time
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, InRun, InState, OfModel, Since, Until, WithTool, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.errors import ForkMindError

_POLL_S = 0.5


def otlp(
    endpoint: Annotated[str, Argument(help="An OTLP/HTTP receiver, such as `http://localhost:4318`.")],
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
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
    with opened(settings) as database:
        exporter = Exporter(settings, database, endpoint, "ENDPOINT", content=content)
        with database.read() as connection:
            wanted = Where(run, model, tool, state, since, until).resolved(connection)
        try:
            if not follow:
                exporter.send_all(0, wanted)
            else:
                cursor = 0
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                terminal.note(f"Sending attempts to {exporter.url}, until Ctrl-C.")
                with suppress(KeyboardInterrupt):
                    while True:
                        cursor = exporter.send_all(cursor, wanted)
                        time.sleep(_POLL_S)
        except ForkMindError:
            terminal.notes([f"Sent {terminal.count(exporter.sent, 'span')} before this."] if exporter.sent else [])
            raise
    if as_json:
        terminal.print_json({"endpoint": exporter.url, "spans": exporter.sent, "rejected": exporter.rejected})
    else:
        print(terminal.printable(f"Sent {terminal.count(exporter.sent, 'span')} to {exporter.url}"))
    if exporter.rejected:
        raise ForkMindError(f"{terminal.count(exporter.rejected, 'span')} did not arrive, for the reasons above.")
