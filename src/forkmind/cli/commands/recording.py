"""Commands that record."""

import os
import shlex
import sys
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import current_settings, opened
from forkmind.cli.render import terminal
from forkmind.errors import ForkMindError

if TYPE_CHECKING:
    from forkmind.history.models import Run

Port = Annotated[int | None, Option("--port", "-p", help="Default: FORKMIND_PORT, else 4500.")]
Host = Annotated[str | None, Option(help="Default: FORKMIND_HOST, else 127.0.0.1.")]


def run(
    command: Annotated[list[str], Argument(help="The program and its arguments, after `--`.")],
    name: Annotated[str | None, Option(help="A name for the run.")] = None,
    provider: Annotated[str | None, Option(help="Send every call to this provider.")] = None,
    upstream: Annotated[str | None, Option(help="Send every call to this base URL.")] = None,
) -> None:
    """Run a program and record its LLM calls. Needs no server, and no change to the program."""
    from forkmind.capture.launch.environment import plan_redirection
    from forkmind.history.read.runs import get_run
    from forkmind.livebranch.running import record_branching_program

    settings, cwd = current_settings(), Path.cwd()
    plan = plan_redirection(settings, cwd, provider, upstream, command=command)
    with opened(settings, to_record=True) as database:
        record, status, results = record_branching_program(settings, database, command, cwd, plan, name)
        terminal.notes(f"a fan-out's results are in {folder}" for folder in results)
        try:
            terminal.note(summary(get_run(database, record.id)))
        except ForkMindError:
            terminal.note("forkmind: this run is not in the store yet. Run `forkmind doctor`.")
    terminal.exit_as_program(status)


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
    port: Port = None,
    host: Host = None,
    workers: Annotated[int, Option(min=1, max=64, help="How many processes serve.")] = 1,
) -> None:
    """Serve the recording proxy, the dashboard and the HTTP API until Ctrl-C."""
    from forkmind.providers.urls import is_loopback
    from forkmind.server.serve import serve

    settings = current_settings(host, port)

    def announce(url: str, sign_in: str) -> None:
        where = database.engine.name if database.is_remote else settings.store_dir
        base = f"{url}/t/$FORKMIND_TOKEN" if settings.token or not is_loopback(settings.host) else url
        made = f"  export FORKMIND_TOKEN={sign_in.partition('=')[2]}\n" if base != url and not settings.token else ""
        terminal.note(
            f"ForkMind is listening on {url} and recording into {where}\n"
            f"  Dashboard: {sign_in}\n"
            f"{made}  export OPENAI_BASE_URL={base}/v1\n"
            f"  export ANTHROPIC_BASE_URL={base}"
        )
        _warn_off_loopback(settings.host)
        if not is_loopback(settings.host):
            terminal.note("In those URLs, other hosts use this machine's name or address, or one of allowed_hosts.")
        elif settings.allowed_hosts and not settings.token:
            terminal.note("Warning: whoever reaches it under allowed_hosts needs no token. Set FORKMIND_TOKEN.")

    with opened(settings) as database:
        serve(settings, database, announce, workers=workers)


def demo(
    port: Port = None,
    host: Host = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, where there is one.")] = True,
) -> None:
    """Explore the dashboard on a sample history. Needs no key, and touches nothing in this project."""
    from forkmind.demo import serve_demo

    settings = current_settings(host, port)

    def announce(url: str, sign_in: str) -> None:
        terminal.note(
            f"The ForkMind demo is listening on {url}\n  Dashboard: {sign_in}\nIts history is temporary. "
            f"Ctrl-C ends it."
        )
        _warn_off_loopback(settings.host)
        has_screen = sys.platform != "linux" or settings.env.get("DISPLAY") or settings.env.get("WAYLAND_DISPLAY")
        if browser and has_screen and sys.stderr.isatty():
            threading.Thread(target=webbrowser.open, args=(sign_in,), daemon=True).start()

    serve_demo(settings, announce)


def mcp(
    project: Annotated[Path | None, Option(metavar="DIR", help="The project's folder. Default: the one here.")] = None,
) -> None:
    """Serve ForkMind's tools to an agent, as an MCP server on stdio. Needs no proxy."""
    from forkmind.mcp.server import serve_stdio
    from forkmind.settings import load_settings, store_at

    settings = load_settings(Path.cwd(), os.environ, store_dir=project and store_at(project))
    with opened(settings) as database:
        serve_stdio(settings, database)


def _warn_off_loopback(host: str) -> None:
    from forkmind.providers.urls import is_loopback

    if not is_loopback(host):
        terminal.note(
            f"Warning: {host} is not loopback. Every request needs the token, but nothing is encrypted, "
            "so put a reverse proxy with TLS in front."
        )
