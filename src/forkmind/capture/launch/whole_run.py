"""What a recording keeps beside the model's calls, and the companions that record it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from forkmind.capture.launch.companions import Companion
from forkmind.capture.launch.mcp_recorder import McpRecorder
from forkmind.capture.launch.piped_input import InputRecorder
from forkmind.capture.launch.routes import Routes
from forkmind.capture.launch.workspace_companion import workspace_companions
from forkmind.settings import Settings
from forkmind.store.database import Database


@dataclass(frozen=True, kw_only=True)
class WholeRunOptions:
    """The user's choices for one recording."""

    # A folder to snapshot, or False for none. By default it is the git work tree, unless the settings say otherwise.
    workspace: Path | bool | None = None
    http: bool = False  # Record web requests too,
    http_exclude: Sequence[str] = ()  # but for those to these hosts.


def recording_companions(
    settings: Settings, database: Database, cwd: Path, routes: Routes, options: WholeRunOptions
) -> list[Companion]:
    """The companions of a program that is about to be recorded in `cwd`."""
    companions = workspace_companions(settings, database, cwd, options.workspace)
    companions.append(InputRecorder(database))
    companions.append(McpRecorder())
    if options.http:
        from forkmind.capture.launch.web_companion import WebCompanion  # It loads cryptography.

        companions.append(WebCompanion(settings, routes, options.http_exclude))
    return companions
