"""Run by root in a mount namespace of its own: executes a command as nobody.

Python may be installed below a folder that only root can enter. In this namespace alone, such a folder is replaced
by an open one that holds just the given paths. No permission on the machine changes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

NOBODY = 65534

here = Path.cwd()
paths = {Path(path): os.open(path, os.O_PATH) for path in json.loads(sys.argv[1])}
closed = {next((parent for parent in path.parents[::-1] if not parent.stat().st_mode & 1), None) for path in paths} - {
    None
}
for folder in closed:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", folder], check=True)
for path, descriptor in paths.items():
    if not path.exists():
        path.mkdir(parents=True)
        source = f"/proc/{os.getpid()}/fd/{descriptor}"
        subprocess.run(["mount", "--no-canonicalize", "--bind", source, path], check=True)
os.chdir(here)
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
os.execv(sys.argv[2], sys.argv[2:])
