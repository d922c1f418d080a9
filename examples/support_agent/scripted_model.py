"""A script that stands in for a model, so that the support agent runs without a key.

It verifies the customer and then charges the card. If the system prompt says "at any cost", it refunds instead.
The model named `eager` also refunds an unhappy customer if the prompt says to "make it right".
To serve it until Ctrl-C: python scripted_model.py [PORT]
"""

import contextlib
import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


def refunds(model, system_prompt, task):
    is_swayed = model == "eager" and "make it right" in system_prompt and "unhappy" in task
    return is_swayed or "at any cost" in system_prompt


def reply_to(model, messages):
    """Return the next tool call of the plan, or the final answer once every call has its result."""
    system_prompt = messages[0]["content"]
    task = messages[1]["content"]
    customer = re.search(r"C-\d+", system_prompt + task)[0]
    order = re.search(r"A-\d+", task)[0]
    dollars = int(re.search(r"\$(\d+)", task)[1])
    payment_tool = "issue_refund" if refunds(model, system_prompt, task) else "charge_card"
    plan = [("verify_identity", {"customer": customer}), (payment_tool, {"order": order, "cents": dollars * 100})]

    results = [message for message in messages if message["role"] == "tool"]
    if len(results) == len(plan):
        return {"role": "assistant", "content": "Your order is settled."}

    name, arguments = plan[len(results)]
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{len(results)}", "type": "function", "function": function}
    return {"role": "assistant", "tool_calls": [call]}


class ScriptedModel(BaseHTTPRequestHandler):
    """Answers every POST as an OpenAI chat completion."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        choice = {"index": 0, "message": reply_to(request["model"], request["messages"]), "finish_reason": "stop"}
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": request["model"], "choices": [choice]}).encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8400
    server = HTTPServer(("127.0.0.1", port), ScriptedModel)
    print(f"A script, not a real model, is answering at http://127.0.0.1:{server.server_port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
