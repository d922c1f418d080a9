"""A process that outlives a supervisor, and removes its agents and folders if the supervisor is killed.

It reads the supervisor's link from standard input, and then waits for a second line. A supervisor that ends in good
order sends one. If it is killed, the pipe just closes.
"""

import subprocess
import sys
from pathlib import Path

from forkmind.livebranch.agent.link import LINK
from forkmind.livebranch.processes import kill_marked


def start_cleanup_process(link: str, *leftovers: Path) -> "subprocess.Popen[bytes]":
    """Start the process. `leftovers` are the files and folders that it removes if the supervisor is killed."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "forkmind.livebranch.cleanup_process", *map(str, leftovers)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        bufsize=0,
    )
    assert process.stdin
    process.stdin.write(f"{link}\n".encode())  # Not an argument, which every user could read.
    return process


def dismiss_cleanup_process(process: "subprocess.Popen[bytes]") -> None:
    """Tell the process that there is nothing to clean up, and wait for it to end."""
    process.communicate(b"done\n")


def main(*leftovers: str) -> None:
    link = sys.stdin.readline().strip()
    if not link:
        return
    dismissed = sys.stdin.readline()
    if dismissed:
        return
    from forkmind.timetravel.restore.folders import remove_tree

    kill_marked(LINK, link)
    for path in map(Path, leftovers):
        if path.is_dir():
            remove_tree(path)
        else:
            path.unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
