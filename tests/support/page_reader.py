"""An agent that reads one long page a step, and a provider with a prefix cache that counts its tokens."""

from forkmind.timetravel.histories import same_start
from tests.support import encode, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion

PRICES = "[prices.m]\ninput = 10\noutput = 0\ncache_read = 1\n"
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("read", "shell")]

AGENT = """
import json, os, sys, urllib.request
messages = [{"role": "user", "content": "Read on."}]
for page in range(int(sys.argv[1])):
    body = json.dumps({"model": sys.argv[2], "messages": messages}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, body, {"content-type": "application/json"})
    reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
    text = f"<{page:03}> " * 600
    messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": text}]
"""


def page_of(seen):
    """The page that comes next."""
    return sum(message["role"] == "tool" for message in seen.json["messages"])


def calling(name, **args):
    return Answer([encode(completion(None, [("call_x", name, args)]))])


class CachingProvider:
    """Asks for the next page. A token is three bytes, and what the last request began with is cached."""

    def __init__(self):
        self._previous = []

    def __call__(self, seen):
        messages = seen.json["messages"]
        text = encode(messages)
        cached = len(encode(messages[: same_start(self._previous, messages)]))
        self._previous = messages
        usage = {
            "prompt_tokens": len(text) // 3,
            "completion_tokens": 5,
            "prompt_tokens_details": {"cached_tokens": cached // 3},
        }
        page = page_of(seen)
        calls = [(f"call_{page}", "read", {"page": page})]
        return Answer([encode(completion(None, calls, usage=usage, model=seen.json["model"]))])


def record_reading(box, steps):
    """Records the run `r` without offloading. Only its first page is long, and can be offloaded from step 12 on."""
    messages = [user("Read on.")]
    with Recorder(box, "r", count_steps=True) as recorder:
        for page in range(steps):
            calls = [(f"call_{page}", "read", {"page": page})]
            recorder.chat(*messages, reply=None, calls=calls, tools=TOOLS)
            messages.append(completion(None, calls)["choices"][0]["message"])
            text = "Nothing here." if page else "Filler. " * 400 + "The key is blue. " + "Filler. " * 400
            messages.append({"role": "tool", "tool_call_id": f"call_{page}", "content": text})
