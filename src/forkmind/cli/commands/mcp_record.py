"""`forkmind mcp-record`: wrap a stdio MCP server. It reads no settings and opens no store, since the run does that."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from forkmind.cli.render import terminal


def mcp_record(
    command: Annotated[list[str], Argument(help="The server and its arguments, after `--`.")],
    name: Annotated[
        str | None, Option(help="What a rerun knows the server by. Default: its command, without folders.")
    ] = None,
) -> None:
    """Wrap a stdio MCP server, so that a run records its tool calls and a rerun serves them. Elsewhere, just run it."""
    from forkmind.capture.launch.mcp_wrapper import wrap_server

    terminal.exit_as_program(wrap_server(command, os.environ, Path.cwd(), name=name))
