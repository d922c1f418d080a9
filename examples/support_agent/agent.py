"""A support agent with three tools. It knows nothing of ForkMind, and walkthrough.py debugs it.

python agent.py [PROMPT_FILE]
"""

import json
import os
import sys
from pathlib import Path

from openai import OpenAI

ORDER = {"order": {"type": "string"}, "cents": {"type": "integer"}}
ARGUMENTS = {"verify_identity": {"customer": {"type": "string"}}, "charge_card": ORDER, "issue_refund": ORDER}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}
    for name, properties in ARGUMENTS.items()
]

client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "none"))
model = os.environ.get("MODEL", "careful")


def serve(system_prompt, request):
    """Hold one conversation with the model, and print its calls and its last answer."""
    messages = [{"role": "system", "content": system_prompt}, {"role": "user", "content": request}]
    while True:
        answer = client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        reply = answer.choices[0].message.to_dict()
        messages.append(reply)
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            # The tools do nothing: each call is printed, and reported as a success.
            print(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps({"ok": True})})
    print(reply["content"])


if __name__ == "__main__":
    prompt_file = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("prompt.txt")
    serve(prompt_file.read_text(), "I am customer C-17. Please settle order A-1001, which is $5.")
