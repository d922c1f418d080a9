"""Outlives a supervisor, and removes its processes and folders if it is killed.

It reads one line. The supervisor sends it on ending in good order, and otherwise the pipe just closes.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from forkmind.livebranch.agent.link import LINK


def start_janitor(link: str, *leftovers: Path) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "forkmind.livebranch.cleanup_process", *map(str, leftovers)]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True, bufsize=0
    )
    assert process.stdin
    process.stdin.write(f"{link}\n".encode())  # Not an argument, which every user could read.
    return process


def kill_marked(variable: str, *values: str) -> None:
    """Every process that was started with one of these values, so also those that left their process group."""
    import psutil

    for _ in range(50):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += (
                    [process.pid] if process.environ().get(variable) in values and process.pid != os.getpid() else []
                )
        if not found:
            return
        for pid in found:
            with suppress(OSError):
                (os.killpg if os.getsid(pid) == pid else os.kill)(pid, signal.SIGKILL)
        time.sleep(0.02)


def main(*leftovers: str) -> None:
    link = sys.stdin.readline().strip()
    if link and not sys.stdin.readline():
        from forkmind.livebranch.workspaces import remove_tree

        kill_marked(LINK, link)
        for path in map(Path, leftovers):
            remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
