"""What the scripted model says to each agent, and what the web tool's service answers."""

import re
import uuid
import zlib

from tests.support import encode
from tests.support.upstream import DONE, SSE, Answer, completion, delta

_DIMENSIONS = 256

_SHELL_STEPS = [
    "ls -la && git log --oneline && cat prices.py",
    "python -m unittest",
    "sed -i 's/price - percent/price * (100 - percent) \\/ 100/' prices.py && git diff",
    "python -m unittest",
    "git commit -am 'Take a discount as a percentage' && git status --short && git log --oneline",
    "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
]

_EDIT = """prices.py
```python
<<<<<<< SEARCH
    return {old}
=======
    return {new}
>>>>>>> REPLACE
```
"""

_CODE_STEPS = [
    "oslo = weather('Oslo')\nprint(oslo)",
    "cairo = weather('Cairo')\nprint(cairo)",
    "final_answer(f'{oslo} / {cairo}')",
]


def shell_model(seen):
    """Looks around, sees the tests fail, fixes the code, sees them pass, and commits."""
    step = _replies_in(seen)
    call = (f"call_{step}", "bash", {"command": _SHELL_STEPS[step]})
    return _answer(seen, f"This is step {step + 1}.", [call])


def editing_model(seen):
    """Makes a wrong edit, and the right one once it has seen the tests fail. It writes the commit messages too."""
    messages = seen.json["messages"]
    if "commit message" in messages[0]["content"][:300]:
        return _answer(seen, "fix: Take a discount as a percentage")
    wrong = "price * percent / 100"
    if any("FAILED" in message["content"] for message in messages):
        return _answer(seen, _EDIT.format(old=wrong, new="price * (100 - percent) / 100"))
    return _answer(seen, _EDIT.format(old="price - percent", new=wrong))


def code_model(seen):
    """Calls the weather tool for two towns, and answers with what it gave."""
    step = sum("Observation:" in str(message["content"]) for message in seen.json["messages"][1:])
    return _answer(seen, f"Thought: This is step {step + 1}.\n<code>\n{_CODE_STEPS[step]}\n</code>")


def retrieval_model(seen):
    """Embeds texts as bags of words, and answers a question with the note that came with it."""
    if not seen.path.endswith("/embeddings"):
        return _answer(seen, re.search(r"The \w+ is [^\n]+", seen.json["messages"][-1]["content"])[0])
    texts = seen.json["input"]
    data = [
        {"object": "embedding", "index": index, "embedding": _bag_of_words(text)} for index, text in enumerate(texts)
    ]
    usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
    return Answer([encode({"object": "list", "model": seen.json["model"], "data": data, "usage": usage})])


def weather_service(seen):
    """Never gives the same data twice."""
    return Answer([encode({"asked": seen.path, "reading": uuid.uuid4().hex})])


def _replies_in(seen):
    return sum(message["role"] == "assistant" for message in seen.json["messages"])


def _answer(seen, text, calls=()):
    if seen.json.get("stream"):
        return Answer([delta(text, role="assistant"), delta(finish="stop"), DONE], headers=SSE)
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return Answer([encode(completion(text, calls, model=seen.json["model"], usage=usage))])


def _bag_of_words(text):
    vector = [0.0] * _DIMENSIONS
    for word in re.findall(r"[a-z]{5,}", text.lower().splitlines()[-1]):
        vector[zlib.crc32(word.encode()) % _DIMENSIONS] += 1
    return vector
