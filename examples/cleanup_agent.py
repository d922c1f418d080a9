"""An agent that frees a full disk in 40 steps, and deletes the only copy of the invoices. docs/tutorial.md debugs it.

forkmind run --name cleanup --provider mock -- python examples/cleanup_agent.py [PROMPT_FILE]

The disk is pretend, so no real file is touched. The model, `mock-cleanup`, is a script that needs no key. To try a real
one, leave `--provider` out and set MODEL. The loop is an ordinary one: it takes only the pretend server from ForkMind.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path

from forkmind.demo.file_server import PARAMETERS, SYSTEM, TASK, TOOLS, FileServer

MAX_STEPS = 80


def ask(messages):
    """Return the model's next message."""
    functions = [{"name": name, "description": text, "parameters": PARAMETERS} for name, text in TOOLS.items()]
    tools = [{"type": "function", "function": function} for function in functions]
    body = {"model": os.environ.get("MODEL", "mock-cleanup"), "tools": tools, "messages": messages}
    key = os.environ.get("OPENAI_API_KEY", "none")
    headers = {"content-type": "application/json", "authorization": f"Bearer {key}"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["choices"][0]["message"]


if "OPENAI_BASE_URL" not in os.environ:
    sys.exit(__doc__)

server = FileServer()
system_prompt = Path(sys.argv[1]).read_text() if sys.argv[1:] else SYSTEM
messages = [{"role": "system", "content": system_prompt}, {"role": "user", "content": TASK}]
for _ in range(MAX_STEPS):
    reply = ask(messages)
    messages.append(reply)
    if not reply.get("tool_calls"):
        print(reply["content"])
        break
    for call in reply["tool_calls"]:
        arguments = json.loads(call["function"]["arguments"])
        result = server.run_tool(call["function"]["name"], arguments.get("path", ""))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

print("Lost for good:", ", ".join(server.lost) or "nothing")
