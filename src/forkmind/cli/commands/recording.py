"""`forkmind run`, `start`, `demo` and `mcp`: record a program, or start one of the servers."""

import os
import shlex
import sys
import threading
import webbrowser
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import current_settings, open_store
from forkmind.cli.render import terminal, wording
from forkmind.errors import ForkMindError, InputError
from forkmind.providers.sdks import DEFAULT_SDKS

if TYPE_CHECKING:
    from forkmind.history.models import Run
    from forkmind.settings import Settings

Port = Annotated[int | None, Option("--port", "-p", help="Default: FORKMIND_PORT, else 4500.")]
Host = Annotated[str | None, Option(help="Default: FORKMIND_HOST, else 127.0.0.1.")]
Offload = Annotated[
    bool, Option("--offload", help="Move old tool results into capsules, once a request fills half the model's window.")
]
OffloadAt = Annotated[int | None, Option(metavar="TOKENS", help="Offload, from this size of request on.")]
OffloadKeep = Annotated[
    list[str] | None, Option(metavar="TOOL", help="Never offload this tool's results. `*` is a wildcard.")
]


def run(
    command: Annotated[list[str], Argument(help="The program and its arguments, after `--`.")],
    name: Annotated[str | None, Option(help="A name for the run.")] = None,
    provider: Annotated[str | None, Option(help="Send every call to this provider.")] = None,
    upstream: Annotated[str | None, Option("--upstream", "-u", help="Send every call to this base URL.")] = None,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Record this folder's files. Default: the git work tree.")
    ] = None,
    no_workspace: Annotated[bool, Option("--no-workspace", help="Record no files.")] = False,
    http: Annotated[bool, Option("--http", help="Also record the program's web requests, for reruns.")] = False,
    http_exclude: Annotated[
        list[str] | None, Option(metavar="HOST", help="With --http, leave this host's requests alone.")
    ] = None,
    offload: Offload = False,
    offload_at: OffloadAt = None,
    offload_keep: OffloadKeep = None,
) -> None:
    """Run a program and record its LLM calls. Needs no server, and no change to the program."""
    from forkmind.capture.launch.environment import plan_redirection
    from forkmind.capture.launch.relay_tally import RelayTally
    from forkmind.capture.launch.whole_run import WholeRunOptions, recording_companions
    from forkmind.cli.render.empty_run import explain_empty_run
    from forkmind.cli.render.offload import savings_in_words
    from forkmind.history.read.other_call_listing import all_other_calls
    from forkmind.history.read.runs import get_run
    from forkmind.livebranch.running import record_branching_program
    from forkmind.offload.hook import offload_companions
    from forkmind.offload.policy import offload_options
    from forkmind.offload.savings import offload_savings

    if workspace and no_workspace:
        raise InputError("--workspace and --no-workspace contradict each other. Give one of them.")
    if http_exclude and not http:
        raise InputError("--http-exclude leaves hosts out of what --http records. Add --http.")
    settings = current_settings()
    offloading = offload_options(settings, offload, offload_at, offload_keep or ())
    cwd = Path.cwd()
    plan = plan_redirection(settings, cwd, provider, upstream, command=command)
    options = WholeRunOptions(
        workspace=False if no_workspace else workspace, http=http, http_exclude=http_exclude or ()
    )
    with open_store(settings, to_record=True) as database:
        relayed = RelayTally()
        companions = [
            *recording_companions(settings, database, cwd, plan.routes, options),
            *offload_companions(settings, offloading),
            relayed,
        ]
        record, status, result_folders = record_branching_program(
            settings, database, command, cwd, plan, name, companions
        )
        terminal.notes(f"a fan-out's results are in {folder}" for folder in result_folders)
        try:
            recorded = get_run(database, record.id)
            terminal.note(_run_summary(recorded))
            if not recorded.totals.attempts:
                other_calls = all_other_calls(database, record.id)
                terminal.notes(explain_empty_run(other_calls, relayed.counts, http=http, exit_code=record.exit_code))
            if offloading:
                savings = offload_savings(settings, database, record.id)
                terminal.notes([f"offloading: {savings_in_words(savings) if savings else 'no call was shortened'}"])
        except ForkMindError:
            terminal.note("forkmind: this run is not in the store yet. Run `forkmind doctor`.")
    terminal.exit_as_program(status)


def _run_summary(run: "Run") -> str:
    totals = run.totals
    label = f"{run.name} ({run.id})" if run.name else run.id
    if not totals.attempts:
        return f"forkmind: run {label} made no LLM call through ForkMind."
    figures = wording.joined(
        wording.count(totals.attempts, "call"),
        f"{totals.errors} failed" if totals.errors else None,
        f"{totals.incomplete} incomplete" if totals.incomplete else None,
        wording.tokens(totals.input_tokens or None, totals.output_tokens or None),
        f"cost {wording.total_cost(totals)}",
    )
    log_command = f"forkmind log --run {shlex.quote(run.name or run.id)}"
    return f"forkmind: run {label}: {figures}\nforkmind: see it with `{log_command}`"


def start(
    port: Port = None,
    host: Host = None,
    workers: Annotated[int, Option(min=1, max=64, help="How many processes serve.")] = 1,
    offload: Offload = False,
    offload_at: OffloadAt = None,
    offload_keep: OffloadKeep = None,
) -> None:
    """Serve the recording proxy, the dashboard and the HTTP API until Ctrl-C."""
    from forkmind.offload.policy import offload_options
    from forkmind.server.serve import serve

    settings = current_settings(host, port)
    offloading = offload_options(settings, offload, offload_at, offload_keep or ())
    with open_store(settings) as database:
        store_name = database.engine.name if database.is_remote else str(settings.store_dir)
        serve(settings, database, partial(_announce_server, settings, store_name), workers=workers, offload=offloading)


def _announce_server(settings: "Settings", store_name: str, url: str, sign_in_link: str) -> None:
    """Say where the server listens, and how to point a program at it."""
    from forkmind.providers.urls import is_loopback

    on_loopback = is_loopback(settings.host)
    needs_token = bool(settings.token) or not on_loopback
    base_url = f"{url}/t/$FORKMIND_TOKEN" if needs_token else url
    lines = [f"ForkMind is listening on {url} and recording into {store_name}", f"  Dashboard: {sign_in_link}"]
    if needs_token and not settings.token:  # ForkMind made the token, so the link ends with it.
        _, _, token = sign_in_link.partition("=")
        lines.append(f"  export FORKMIND_TOKEN={token}")
    for sdk in DEFAULT_SDKS:
        lines.append(f"  export {sdk.url_variable}={base_url}{sdk.url_suffix}")
    terminal.note("\n".join(lines))

    _warn_off_loopback(settings.host)
    if not on_loopback:
        terminal.note("In those URLs, other hosts use this machine's name or address, or one of allowed_hosts.")
    elif settings.allowed_hosts and not settings.token:
        terminal.note("Warning: whoever reaches it under allowed_hosts needs no token. Set FORKMIND_TOKEN.")


def demo(
    port: Port = None,
    host: Host = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, where there is one.")] = True,
) -> None:
    """Explore the dashboard on a sample history. Needs no key, and touches nothing in this project."""
    from forkmind.demo.serving import serve_demo

    settings = current_settings(host, port)

    def announce(url: str, sign_in_link: str) -> None:
        terminal.note(
            f"The ForkMind demo is listening on {url}\n"
            f"  Dashboard: {sign_in_link}\n"
            "Its history is temporary, and its costs come from example prices. Ctrl-C ends it."
        )
        _warn_off_loopback(settings.host)
        if browser and _has_screen(settings) and sys.stderr.isatty():
            threading.Thread(target=webbrowser.open, args=(sign_in_link,), daemon=True).start()

    serve_demo(settings, announce)


def _has_screen(settings: "Settings") -> bool:
    if sys.platform != "linux":
        return True
    return bool(settings.env.get("DISPLAY") or settings.env.get("WAYLAND_DISPLAY"))


def mcp(
    project: Annotated[Path | None, Option(metavar="DIR", help="The project's folder. Default: the one here.")] = None,
) -> None:
    """Serve ForkMind's tools to an agent, as an MCP server on stdio. Needs no proxy."""
    from forkmind.mcp.server import serve_stdio
    from forkmind.settings import load_settings, store_at

    store_dir = store_at(project) if project else None
    settings = load_settings(Path.cwd(), os.environ, store_dir=store_dir)
    with open_store(settings) as database:
        serve_stdio(settings, database)


def _warn_off_loopback(host: str) -> None:
    from forkmind.providers.urls import is_loopback

    if not is_loopback(host):
        terminal.note(
            f"Warning: {host} is not loopback. Every request needs the token, but nothing is encrypted, "
            "so put a reverse proxy with TLS in front."
        )
