"""Seeded conversations that grow step by step in each dialect, and a hook to send them through."""

import asyncio
import copy
import hashlib
import json
import random

from forkmind.capture.call import Call
from forkmind.offload.hook import OffloadHook
from forkmind.offload.policy import offload_options
from forkmind.providers.registry import Registry
from forkmind.wire.dialects import dialect_named
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.jsontext import dumps

MARKER = {"type": "ephemeral"}


def signature_after(messages):
    """Signs a thinking block as newer Claude models do: for all that was sent before it."""
    return hashlib.sha256(dumps(without_cache_markers(messages))).hexdigest()


def check_signatures(messages):
    for index, message in enumerate(messages):
        first_block = message["content"][0]
        if message["role"] == "assistant" and first_block["type"] == "thinking":
            assert first_block["signature"] == signature_after(messages[:index])


class Conversation:
    """A client's history. With `varied`, results differ in size and form, and some come in pairs."""

    def __init__(self, dialect, seed=0, *, varied=False, model="m"):
        self.dialect = dialect_named(dialect)
        self.model = model
        self._random = random.Random(f"{dialect}{seed}")
        self._varied = varied
        self._call_count = 0
        self.history = [{"role": "user", "content": f"Task {seed}. " + self._text(1500)}]

    def _text(self, length):
        alphabet = 'abcdefgh \n"\\é☕' + ("\ud83d" if self._varied else "")
        return "".join(self._random.choices(alphabet, k=length))

    def _output(self):
        """A result's text, and perhaps an image."""
        if not self._varied:
            return self._text(3000), None
        image = f"{self._random.getrandbits(800):x}" if self._random.random() < 0.2 else None
        if self._random.random() < 0.1:
            return "the same again " * 100, image
        return self._text(self._random.choice([0, 40, 1500, 3000, 3000])), image

    def step(self, sent=None, tool="read", args=None):
        """Add a reply to the request that was `sent`, and the results of its calls."""
        calls = []
        for _ in range(self._random.choice([1, 1, 2]) if self._varied else 1):
            self._call_count += 1
            calls.append((f"call_{self._call_count}", tool, args or {}, *self._output()))
        getattr(self, f"_add_{self.dialect.name}")(calls, sent)
        if self._varied and self._random.random() < 0.1:
            self.history.append({"role": "user", "content": self._text(1500)})

    def grow(self, steps, tool="read"):
        for _ in range(steps):
            self.step(tool=tool)
        return self

    def _add_chat(self, calls, sent):
        tool_calls = [
            {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
            for call_id, tool, args, _, _ in calls
        ]
        self.history.append({"role": "assistant", "content": None, "tool_calls": tool_calls})
        self.history += [{"role": "tool", "tool_call_id": call_id, "content": text} for call_id, _, _, text, _ in calls]
        urls = [f"data:image/png;base64,{image}" for *_, image in calls if image]
        if urls:
            images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            self.history.append({"role": "user", "content": images})

    def _add_responses(self, calls, sent):
        self.history.append({"type": "reasoning", "id": f"rs_{calls[0][0]}", "summary": [], "encrypted_content": "x"})
        for call_id, tool, args, _, _ in calls:
            call = {"type": "function_call", "call_id": call_id, "name": tool, "arguments": json.dumps(args)}
            self.history.append(call)
        for call_id, _, _, text, image in calls:
            picture = {"type": "input_image", "image_url": f"data:image/png;base64,{image}"}
            output = [{"type": "input_text", "text": text}, picture] if image else text
            self.history.append({"type": "function_call_output", "call_id": call_id, "output": output})

    def _add_messages(self, calls, sent):
        blocks = [{"type": "tool_use", "id": call_id, "name": tool, "input": args} for call_id, tool, args, *_ in calls]
        if sent:
            blocks.insert(0, {"type": "thinking", "thinking": "Hm.", "signature": signature_after(sent["messages"])})
        results = []
        for call_id, _, _, text, image in calls:
            source = {"type": "base64", "media_type": "image/png", "data": image}
            parts = [{"type": "text", "text": text}, {"type": "image", "source": source, "cache_control": MARKER}]
            results.append({"type": "tool_result", "tool_use_id": call_id, "content": parts if image else text})
        self.history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]

    def request(self, **fields):
        history = copy.deepcopy(self.history)
        if self.dialect.name == "messages" and isinstance(history[-1]["content"], list):
            history[-1]["content"][-1]["cache_control"] = MARKER  # Clients move this mark along.
        request = {"model": self.model, self.dialect.history_field: history, **fields}
        instructions = "Work with care. " * 100
        if self.dialect.system_field:
            request[self.dialect.system_field] = instructions
        else:
            history.insert(0, {"role": "system", "content": instructions})
        return request


def send(box, conversation, at_tokens=12_000, keep=(), **fields):
    """The call as it leaves a hook that has just been started, so nothing is remembered but in files."""
    settings = box.settings()
    hook = OffloadHook(settings, offload_options(settings, True, at_tokens, keep))
    provider = Registry(settings).named(conversation.dialect.default_provider)
    call = Call(dialect=conversation.dialect, provider=provider, path="", body=dumps(conversation.request(**fields)))
    asyncio.run(hook.before_send(call))
    return call


def sent_texts(call):
    """The content of each tool message of a chat call."""
    return [message["content"] for message in json.loads(call.body)["messages"] if message["role"] == "tool"]
