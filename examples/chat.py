"""A streamed three-turn chat in each dialect, with the official SDKs. It knows nothing of ForkMind.

forkmind run --provider mock -- python examples/chat.py [MODEL] [DIALECT ...]
"""

import os
import sys

from openai import OpenAI

QUESTIONS = ["Name one sea animal.", "Where does it live?", "What does it eat?"]


def chat(model, messages):
    client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "none"))
    for chunk in client.chat.completions.create(model=model, messages=messages, max_tokens=60, stream=True):
        if chunk.choices:
            yield chunk.choices[0].delta.content or ""


def responses(model, messages):
    client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "none"))
    items = [{"type": "message", **message} for message in messages]
    for event in client.responses.create(model=model, input=items, max_output_tokens=60, stream=True):
        if event.type == "response.output_text.delta":
            yield event.delta


def messages(model, messages):
    from anthropic import Anthropic  # Slow to import, and only this dialect needs it.

    client = Anthropic(api_key=os.environ.get("ANTHROPIC_API_KEY", "none"))
    with client.messages.stream(model=model, messages=messages, max_tokens=60) as stream:
        yield from stream.text_stream


DIALECTS = {"chat": chat, "responses": responses, "messages": messages}

model = sys.argv[1] if sys.argv[1:] else "any"
dialect_names = sys.argv[2:] or list(DIALECTS)
for name in dialect_names:
    history = []
    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        answer = "".join(DIALECTS[name](model, history))
        history.append({"role": "assistant", "content": answer})
        print(f"{name}: {question} {' '.join(answer.split())}")
