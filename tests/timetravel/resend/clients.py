"""Conversations between a scripted model and a client with habits of its own, in each dialect."""

import copy
import json
import random
from dataclasses import dataclass

HABITS = (
    "adds a call",
    "adds an item",
    "adds fields",
    "adds a reminder",
    "wraps the text",
    "rewrites ids",
    "writes think blocks",
    "interleaves results",
    "reverses results",
    "drops a call",
    "moves a cache marker",
)


@dataclass(frozen=True, kw_only=True)
class Said:
    """A model's reply. Each call is an id and the one argument, which the result repeats."""

    tag: str
    thought: str
    text: str
    calls: list
    searches: bool  # The provider ran a tool of its own.


def script(seed, era):
    """A model's replies. In another era they make the same calls, in another order and with other words and ids."""
    shape = random.Random(seed)
    order = random.Random(f"{seed} {era}")
    replies = []
    for step in range(4):
        tag = f"{era}{step}"
        arguments = [f"arg{step}{number}" for number in range(shape.randrange(4))]
        order.shuffle(arguments)
        reuses_ids = seed % 3 == 0
        calls = [(f"call_{'' if reuses_ids else tag}{at}", argument) for at, argument in enumerate(arguments)]
        thought = f"Thought {tag}." if shape.random() < 0.7 else ""
        text = f"Answer {tag}." if shape.random() < 0.6 or not calls else ""
        replies.append(Said(tag=tag, thought=thought, text=text, calls=calls, searches=shape.random() < 0.4))
    return replies


class Chat:
    field = "messages"

    def reply(self, said):
        message = {"role": "assistant", "content": said.text or None}
        if said.thought:
            message["reasoning"] = said.thought
        if said.calls:
            message["tool_calls"] = [
                {"id": call_id, "type": "function", "function": {"name": "f", "arguments": json.dumps({"a": argument})}}
                for call_id, argument in said.calls
            ]
        return [message]

    def response(self, said):
        return {"id": said.tag, "choices": [{"index": 0, "message": self.reply(said)[0], "finish_reason": "stop"}]}

    def results(self, calls):
        return [{"role": "tool", "tool_call_id": call_id, "content": f"of {argument}"} for call_id, argument in calls]

    def add_unknown(self, items, note):
        items[0]["memo"] = note


class Messages:
    field = "messages"

    def reply(self, said):
        blocks = [{"type": "thinking", "thinking": said.thought, "signature": said.tag}] if said.thought else []
        if said.searches:
            blocks.append({"type": "server_tool_use", "id": f"srv_{said.tag}", "name": "web_search", "input": {}})
            blocks.append({"type": "web_search_tool_result", "tool_use_id": f"srv_{said.tag}", "content": []})
        if said.text:
            blocks.append({"type": "text", "text": said.text})
        for call_id, argument in said.calls:
            blocks.append({"type": "tool_use", "id": call_id, "name": "f", "input": {"a": argument}})
        return [{"role": "assistant", "content": blocks}]

    def response(self, said):
        return {"id": said.tag, "type": "message", "stop_reason": "end_turn", **self.reply(said)[0]}

    def results(self, calls):
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": f"of {arg}"} for call_id, arg in calls]
        return [{"role": "user", "content": blocks}]

    def add_unknown(self, items, note):
        items.append({"role": "user", "content": [{"type": "memo", "memo": note}]})


class Responses:
    field = "input"

    def reply(self, said):
        items = []
        if said.thought:
            summary = [{"type": "summary_text", "text": said.thought}]
            items.append({"type": "reasoning", "id": f"rs_{said.tag}", "summary": summary})
        if said.searches:
            items.append({"type": "web_search_call", "id": f"ws_{said.tag}", "status": "completed"})
        if said.text:
            content = [{"type": "output_text", "text": said.text}]
            items.append({"type": "message", "role": "assistant", "content": content})
            if "Answer" in said.text:  # A message that is all the client's has no id.
                items[-1]["id"] = f"msg_{said.tag}"
        for call_id, argument in said.calls:
            arguments = json.dumps({"a": argument})
            items.append({"type": "function_call", "call_id": call_id, "name": "f", "arguments": arguments})
        return items

    def response(self, said):
        return {"id": said.tag, "object": "response", "status": "completed", "output": self.reply(said)}

    def results(self, calls):
        return [{"type": "function_call_output", "call_id": call_id, "output": f"of {arg}"} for call_id, arg in calls]

    def add_unknown(self, items, note):
        items.append({"type": "memo", "memo": note})


FORMATS = {"chat": Chat(), "messages": Messages(), "responses": Responses()}


def habits_of(seed):
    chance = random.Random(f"habits {seed}")
    return {habit for habit in HABITS if chance.random() < 0.35}


def requests_of(dialect, seed, replies):
    """The requests that a client sends, given these replies. Everything that is its own holds the word `own`."""
    form = FORMATS[dialect]
    habits = habits_of(seed)
    history = [{"role": "user", "content": f"Task {seed}"}]
    requests = []
    for step, said in enumerate(replies):
        sent = copy.deepcopy(history)
        if "moves a cache marker" in habits:
            sent[-1]["cache_control"] = {"type": "ephemeral"}
        requests.append({"model": "m", form.field: sent})
        history += _turn(form, habits, step, said)
        if "adds a reminder" in habits:
            history.append({"role": "system", "content": f"own_reminder{step}"})
    return requests


def _turn(form, habits, step, said):
    """The reply as the client sends it back, and what it adds."""
    thought, text, calls = said.thought, said.text, list(said.calls)
    if "wraps the text" in habits:
        text = f"own_before{step} {text} own_after{step}"
    if "writes think blocks" in habits and thought:
        thought, text = "", f"<think>\n{thought}\n</think>\n\n{text}"
    if "drops a call" in habits and len(calls) > 1:
        calls.remove(max(calls, key=lambda call: call[1]))
    if "rewrites ids" in habits:
        calls = [(f"client_{step}{at}", argument) for at, (_, argument) in enumerate(calls)]
    if "adds a call" in habits:
        calls.insert(step % 2, (f"auto_{step}", f"own_call{step}"))

    groups = [[call] for call in calls] if "interleaves results" in habits and calls else [calls]
    items = form.reply(Said(tag=said.tag, thought=thought, text=text, calls=groups[0], searches=said.searches))
    if "adds fields" in habits:
        items[0]["trace"] = f"own_field{step}"
    for number, group in enumerate(groups):
        if number:
            items += form.reply(Said(tag=said.tag, thought="", text="", calls=group, searches=False))
        if group:
            items += form.results(group[::-1] if "reverses results" in habits else group)
    if "adds an item" in habits:
        form.add_unknown(items, f"own_item{step}")
    if not calls:
        items.append({"role": "user", "content": f"own_question{step}"})
    return items
