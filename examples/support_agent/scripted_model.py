"""A script that stands in for a model, so that the support agent runs without a key.

It verifies the customer and then charges the card. If the system prompt says "at any cost", it refunds instead.
To serve it until Ctrl-C: python scripted_model.py [PORT]
"""

import contextlib
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


def reply_to(messages):
    """Return the next tool call of the plan, or the final answer once every call has its result."""
    system_prompt = messages[0]["content"]
    payment_tool = "issue_refund" if "at any cost" in system_prompt else "charge_card"
    plan = [("verify_identity", {"customer": "C-17"}), (payment_tool, {"order": "A-1001", "cents": 500})]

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
        choice = {"index": 0, "message": reply_to(request["messages"]), "finish_reason": "stop"}
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": "scripted", "choices": [choice]}).encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8400
    server = HTTPServer(("127.0.0.1", port), ScriptedModel)
    print(f"A script, not a real model, is answering at http://127.0.0.1:{server.server_port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
