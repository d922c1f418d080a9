"""Commands that record."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli import terminal
from forkmind.cli.options import current_settings, opened
from forkmind.errors import ForkMindError

if TYPE_CHECKING:
    from forkmind.history.models import Run


def run(
    command: Annotated[list[str], Argument(help="The program and its arguments, after `--`.")],
    name: Annotated[str | None, Option(help="A name for the run.")] = None,
    provider: Annotated[str | None, Option(help="Send every call to this provider.")] = None,
    upstream: Annotated[str | None, Option(help="Send every call to this base URL.")] = None,
) -> None:
    """Run a program and record its LLM calls. Needs no server, and no change to the program."""
    from forkmind.capture.environment import plan_redirection
    from forkmind.capture.runs import record_program
    from forkmind.history.runs import get_run

    settings, cwd = current_settings(), Path.cwd()
    plan = plan_redirection(settings, cwd, provider, upstream)
    with opened(settings) as database:
        record = record_program(settings, database, command, cwd, plan, name=name)
        try:
            terminal.note(summary(get_run(database, record.id)))
        except ForkMindError:
            terminal.note("forkmind: this run is not in the store yet. Run `forkmind doctor`.")
    raise Exit(record.exit_code or 0)


def summary(run: "Run") -> str:
    totals, label = run.totals, f"{run.name} ({run.id})" if run.name else run.id
    if not totals.attempts:
        return (
            f"forkmind: run {label} made no LLM call through ForkMind. "
            "If it should have, look for a base URL written in its code, which wins over the environment."
        )
    figures = terminal.joined(
        terminal.count(totals.attempts, "call"),
        f"{totals.errors} failed" if totals.errors else None,
        f"{totals.incomplete} incomplete" if totals.incomplete else None,
        terminal.tokens(totals.input_tokens or None, totals.output_tokens or None),
        f"cost {terminal.total_cost(totals)}",
    )
    log = f"forkmind log --run {shlex.quote(run.name or run.id)}"
    return f"forkmind: run {label}: {figures}\nforkmind: see it with `{log}`"


def start(
    port: Annotated[int | None, Option("--port", "-p", help="Default: FORKMIND_PORT, else 4500.")] = None,
    host: Annotated[str | None, Option(help="Default: FORKMIND_HOST, else 127.0.0.1.")] = None,
) -> None:
    """Serve the recording proxy and the HTTP API until Ctrl-C."""
    from forkmind.providers.urls import is_loopback
    from forkmind.server.serve import serve

    settings = current_settings(host, port)

    def announce(url: str) -> None:
        terminal.note(
            f"ForkMind is listening on {url} and recording into {settings.store_dir}\n"
            f"  export OPENAI_BASE_URL={url}/v1\n"
            f"  export ANTHROPIC_BASE_URL={url}"
        )
        if not is_loopback(settings.host):
            terminal.note(
                f"Warning: {settings.host} is not loopback, and there is no authentication. Anyone who can reach "
                "this port can read the whole history and send requests through it. Use --host 127.0.0.1."
            )

    with opened(settings) as database:
        serve(settings, database, announce)
