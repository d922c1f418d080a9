"""Runs agent.py under ForkMind in ./trip, on the scripted model or on the endpoint at LLM_BASE_URL."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from scripted_model import ScriptedModel

SUMMARIES = ".forkmind/results/*/summary.json"

if url := os.environ.get("LLM_BASE_URL"):
    model = os.environ.get("LLM_MODEL") or "gpt-4o-mini"
    key = os.environ.get("LLM_API_KEY") or "none"
    print(f"Model: {model}, at LLM_BASE_URL. The tools' data is canned.", flush=True)
else:
    server = ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    model = "scripted"
    key = "none"
    print("Model: scripted, not a real one. Set LLM_BASE_URL for that. The tools' data is canned.", flush=True)

project = Path("trip").absolute()
(project / "work").mkdir(parents=True, exist_ok=True)
(project / "work/plan.md").unlink(missing_ok=True)  # Of an earlier run.
env = {**os.environ, "LLM_MODEL": model, "OPENAI_API_KEY": key, "FORKMIND_DIR": str(project / ".forkmind")}
agent_command = [sys.executable, str(Path(__file__).resolve().with_name("agent.py"))]
command = [sys.executable, "-m", "forkmind", "run", "--name", "trip", "--upstream", url, "--", *agent_command]
earlier = set(project.glob(SUMMARIES))
code = subprocess.run(command, cwd=project, env=env).returncode

for path in set(project.glob(SUMMARIES)) - earlier:
    summary = json.loads(path.read_bytes())
    print(f"\nThe pause was {summary['snapshot']['pauseMs']:.0f} ms. Counts are from the branch point on.")
    for agent in summary["agents"]:
        files = ", ".join(change["path"] for change in agent["changed"]) or "nothing"
        tokens = agent["inputTokens"] + agent["outputTokens"]
        print(f"\n{agent['name']}: {agent['state']}, {agent['calls']} calls, {tokens:,} tokens, wrote {files}")
        print(textwrap.indent(f"Hint: {agent['hint'] or 'none'}\n{agent['answer']}", "    "))
    print(f"\nSide by side: {os.path.relpath(path.with_suffix('.md'))}")
sys.exit(code)
