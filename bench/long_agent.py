"""An agent that calls one tool at each step, and sends its whole history every time.

Usage: python long_agent.py STEPS text|screenshots

With screenshots, each step adds one, and the agent keeps the last three. It imports only the standard library, so that
it stays smaller than what is measured.
"""

import base64
import http.client
import json
import os
import random
import sys
from contextlib import closing
from urllib.parse import urlsplit

TEXT_BYTES = 1_000
SCREENSHOT_BYTES = 100_000
_KEPT_SCREENSHOTS = 3


def _compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def _screenshot(chance):
    data = base64.b64encode(chance.randbytes(SCREENSHOT_BYTES * 3 // 4)).decode()
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]}


def run(base_url, steps, kind):
    """Returns the id of each node."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(5_000)]
    url = urlsplit(base_url)
    history = [_compact({"role": "user", "content": "Carry on until told to stop."})]
    screenshot_places = []
    node_ids = []
    with closing(http.client.HTTPConnection(url.netloc)) as connection:
        for _ in range(steps):
            body = b'{"model":"m","messages":[%s]}' % b",".join(history)
            connection.request("POST", f"{url.path}/chat/completions", body, {"content-type": "application/json"})
            response = connection.getresponse()
            node_ids.append(response.getheader("x-forkmind-node-id"))
            reply = json.load(response)["choices"][0]["message"]
            text = " ".join(chance.choices(words, k=TEXT_BYTES // 5))[:TEXT_BYTES]
            result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": text}
            history += [_compact(reply), _compact(result)]
            if kind == "screenshots":
                screenshot_places.append(len(history))
                history.append(_compact(_screenshot(chance)))
            if len(screenshot_places) > _KEPT_SCREENSHOTS:
                history[screenshot_places.pop(0)] = _compact({"role": "user", "content": "An older screenshot."})
    return node_ids


if __name__ == "__main__":
    print(*run(os.environ["OPENAI_BASE_URL"], int(sys.argv[1]), sys.argv[2]))
