"""A script that stands in for a model. It looks for a word of the hint, and plans from what the tools returned."""

import json
import re
from http.server import BaseHTTPRequestHandler

STYLES = {"thorough": ["food"], "minimal": [], "cost-minded": ["free"]}
CITIES = ("Kyoto", "Osaka")


def style_of(messages):
    """Return the first style that the prompt or a hint names, or None."""
    instructions = " ".join(str(message["content"]) for message in messages if message["role"] in ("system", "user"))
    for style in STYLES:
        if style in instructions:
            return style
    return None


def reply_to(messages):
    """Return the next tool call, or the plan once every call has its result."""
    style = style_of(messages)
    wanted = [("get_weather", {"city": city}) for city in CITIES]
    for kind in ("sights", *STYLES.get(style, [])):
        wanted += [("search_places", {"city": city, "kind": kind}) for city in CITIES]
    results = [message["content"].partition(": ")[2] for message in messages if message["role"] == "tool"]
    if len(results) < len(wanted):
        name, arguments = wanted[len(results)]
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{len(results)}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return plan_from(results, style)


def plan_from(results, style):
    """Return the final answer. The tool results alternate between the two cities."""
    days = []
    for index, city in enumerate(CITIES):
        weather, sights, *more = (result.split(", ") for result in results[index::2])
        extra = more[0] if more else []
        stops = {"thorough": sights + extra, "minimal": sights[:1], "cost-minded": extra}.get(style, sights[:2])
        days.append(f"- Day {index + 1}, {city} ({weather[0]}): {', '.join(stops)}")
    total = sum(map(int, re.findall(r"(\d+) yen", " ".join(days))))
    return {
        "role": "assistant",
        "content": "\n".join(["Scripted plan, from no real model:", *days, f"- Total: {total} yen"]),
    }


class ScriptedModel(BaseHTTPRequestHandler):
    """Answers every POST as an OpenAI chat completion."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        message = reply_to(json.loads(request)["messages"])
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        # It has no tokenizer, so four characters count as a token.
        usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(json.dumps(message)) // 4}
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": "scripted", "choices": [choice], "usage": usage}).encode())
