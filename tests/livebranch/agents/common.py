"""What the test agents share. The SDKs are slow to import, so most use one kept-alive connection of their own."""

import http.client
import json
import os
from pathlib import Path

OUT = Path("out").absolute()
HINTS = {"a": "HINT-a", "b": "HINT-b"}
messages = []
_connection = http.client.HTTPConnection(os.environ["FORKMIND_PROXY"].split("/")[2])


def ask(text):
    messages.append({"role": "user", "content": text})
    for last_try in (False, True):
        try:
            _connection.request("POST", "/v1/chat/completions", json.dumps({"model": "m", "messages": messages}))
            messages.append(json.load(_connection.getresponse())["choices"][0]["message"])
            return messages[-1]["content"]
        except ConnectionError:
            _connection.close()
            if last_try:
                raise
    return None


def say(name, value):
    (partial := OUT / f"{os.getpid()}.partial").write_text(json.dumps(value))
    partial.rename(OUT / f"{name or 'control'}.json")
