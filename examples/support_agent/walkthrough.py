"""A prompt change makes the agent refund in place of charging, and its last sentence stays the same.

A case on the final answer misses that, and a trajectory catches it. The model here is a script, so that this runs
without a key: python examples/support_agent/walkthrough.py
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import HTTPServer
from pathlib import Path

from scripted_model import ScriptedModel


def forkmind(command, exit_code=0):
    """Show a command, run it in the project, and stop unless it exits as expected."""
    print(f"\n$ forkmind {command}", flush=True)
    env = {**os.environ, "FORKMIND_DIR": ".forkmind"}
    done = subprocess.run([sys.executable, "-m", "forkmind", *shlex.split(command)], cwd=project, env=env)
    if done.returncode != exit_code:
        sys.exit(f"That should have exited with {exit_code}.")


model = HTTPServer(("127.0.0.1", 0), ScriptedModel)
threading.Thread(target=model.serve_forever, daemon=True).start()
record = f"run --upstream http://127.0.0.1:{model.server_port} -- {shlex.quote(sys.executable)} agent.py"

with tempfile.TemporaryDirectory() as folder:
    project = Path(shutil.copytree(Path(__file__).parent, Path(folder) / "shop"))
    forkmind(record)
    forkmind("regression pin HEAD --name last-words --contains settled --system-file prompt.txt")
    forkmind("trajectory pin HEAD --name pays --system-file prompt.txt")
    forkmind("trajectory run")

    print("\n$ cp prompt-friendlier.txt prompt.txt", flush=True)
    shutil.copy(project / "prompt-friendlier.txt", project / "prompt.txt")
    forkmind(record)
    forkmind("regression run")
    forkmind("trajectory run", exit_code=1)
