"""Starts a command in a workspace. Namespaces can only be entered by a process with one thread, such as this.

Usage: python -m forkmind.livebranch.agent.launch probe|new|join JSON [COMMAND ...]

- `probe` tries an overlay mount in a folder of its own, and fails if there can be none. JSON is null.
- `new` makes a child's workspace and runs the command in it. JSON is the child's order.
- `join` runs the command in an existing agent's workspace. JSON is the supervisor's answer to `place`.
"""

import json
import os
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

from forkmind import mounts
from forkmind.livebranch.agent import child_setup
from forkmind.livebranch.agent.link import LINK, WORKSPACE, Link


def command_line(verb: str, details: object, *command: str) -> list[str]:
    """Return the command line that runs this module."""
    return [sys.executable, "-P", "-m", "forkmind.livebranch.agent.launch", verb, json.dumps(details), *command]


def main(verb: str, details_json: str, *command: str) -> None:
    details = json.loads(details_json)
    if verb == "probe":
        sys.exit(_probe())
    if verb == "new":
        child_setup.enter_workspace(Link.parse(os.environ[LINK]), details, str(Path.cwd()))
    else:
        _join_workspace(details)
    mounts.become(command)


def _probe() -> int:
    """Return 0 if overlays work. This process removes the trial's folder, since its caller may be killed meanwhile."""
    with tempfile.TemporaryDirectory(prefix="forkmind-probe-", ignore_cleanup_errors=True) as folder:
        pid = os.fork()  # The mount must end, with its process, before the folder can go.
        if pid == 0:
            try:
                _try_overlay(folder)
            except Exception:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        _, status = os.waitpid(pid, 0)
    return 0 if status == 0 else 1


def _try_overlay(folder: str) -> None:
    for name in ("base", "target"):
        Path(folder, name).mkdir()
    mounts.mount_overlay(f"{folder}/base", folder, f"{folder}/target")
    Path(folder, "target", "written").touch()


def _join_workspace(place: dict[str, Any]) -> None:
    if place["namespaces"]:
        mounts.join_namespaces(*place["namespaces"])
    os.chdir(place["workspace"])
    os.environ["PWD"] = place["workspace"]
    os.environ[WORKSPACE] = place["workspace"]


if __name__ == "__main__":
    main(*sys.argv[1:])
