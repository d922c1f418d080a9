"""Starts a command in a workspace. Namespaces can only be entered by a process with one thread, such as this.

Usage: python -m forkmind.livebranch.agent.launch probe|new|join JSON [COMMAND ...]
"""

import json
import os
import signal
import sys
from pathlib import Path

from forkmind.livebranch.agent import child_setup, mounts
from forkmind.livebranch.agent.link import LINK, Link


def command_line(verb: str, given: object, *command: str) -> list[str]:
    return [sys.executable, "-P", "-m", "forkmind.livebranch.agent.launch", verb, json.dumps(given), *command]


def main(verb: str, text: str, *command: str) -> None:
    given = json.loads(text)
    if verb == "probe":
        for name in ("base", "target"):
            Path(given, name).mkdir()
        mounts.mount_overlay(f"{given}/base", given, f"{given}/target")
        Path(given, "target", "written").touch()
        return
    if verb == "new":
        child_setup.take_workspace(Link.parse(os.environ[LINK]), given, str(Path.cwd()))
    else:
        if given["namespaces"]:
            mounts.join(*given["namespaces"])
        os.chdir(given["workspace"])
        os.environ["PWD"] = os.environ[child_setup.WORKSPACE] = given["workspace"]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"forkmind: Cannot run {command[0]!r}: {error.strerror}. Check its name and PATH.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main(*sys.argv[1:])
