"""A provider that has more endpoints than turns, and a program that calls them all through the official SDKs."""

import itertools
import json
import warnings
from collections import Counter
from contextlib import closing

from tests.support import encode
from tests.support.upstream import DONE, SSE, Answer, event, says

KEY = "sk-test-0123456789abcdef"
EMBEDDER = "text-embedding-3-small"
USAGE = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}


def response(response_id, status, text=None):
    """Returns a Responses response. Only one with a `text` has used tokens."""
    fields = {"id": response_id, "object": "response", "model": "gpt-4o", "status": status, "output": []}
    if text is None:
        return fields
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": f"msg_{response_id}", "role": "assistant", "content": content}
    return fields | {"output": [message], "usage": USAGE}


class Provider:
    """A script for `Upstream`. No two of its answers are the same, and a background response takes two polls."""

    def __init__(self):
        self._numbers = itertools.count(1)
        self._polls = Counter()

    def __call__(self, seen):
        number = next(self._numbers)
        path = seen.path.partition("?")[0].removeprefix("/v1")
        if path == "/chat/completions":
            return says(f"turn {number}")(seen)
        if path == "/completions" and seen.json.get("stream"):
            words = [event({"choices": [{"index": 0, "text": word}]}) for word in ("text ", str(number))]
            usage = event({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}})
            return Answer([*words, usage, DONE], headers=SSE)
        return Answer([encode(self._document(seen, path, number))])

    def _document(self, seen, path, number):
        match path.split("/")[1:]:
            case ["embeddings"]:
                usage = {"prompt_tokens": 1000, "total_tokens": 1000}
                return {"data": [{"index": 0, "embedding": [number, 0.5]}], "model": EMBEDDER, "usage": usage}
            case ["messages", "count_tokens"] | ["responses", "input_tokens"]:
                return {"input_tokens": number}
            case ["responses", "compact"]:
                return {"id": f"cmp_{number}", "object": "response.compaction", "output": [], "usage": USAGE}
            case ["completions"]:
                usage = {"prompt_tokens": 5, "completion_tokens": 2}
                return {"choices": [{"index": 0, "text": f"text {number}", "finish_reason": "stop"}], "usage": usage}
            case ["conversations", *_]:
                return {"id": f"conv_{number}", "object": "conversation", "data": []}
            case ["models"]:
                return {"object": "list", "data": [{"id": f"model-{number}"}]}
            case ["responses"] if seen.json.get("background"):
                return response(f"resp_{number}", "queued")
            case ["responses"]:
                return response(f"resp_{number}", "completed", f"turn {number}")
            case ["responses", response_id]:
                self._polls[response_id] += 1
                if self._polls[response_id] == 1:
                    return response(response_id, "in_progress")
                return response(response_id, "completed", "The long answer")
        raise AssertionError(path)


def call_everything(url):
    """Make each kind of other call to the server at `url`, and three turns. Returns all that was learnt."""
    import anthropic
    import openai

    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),  # Of legacy completions.
        closing(openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)) as client,
        closing(anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)) as claude,
    ):
        legacy = {"model": "gpt-3.5-turbo-instruct", "prompt": "Once"}
        conversation = client.conversations.create()
        learnt = [
            client.embeddings.create(model=EMBEDDER, input="a").data[0].embedding,
            client.embeddings.create(model=EMBEDDER, input="a").data[0].embedding,
            claude.messages.count_tokens(model="m", messages=[{"role": "user", "content": "a"}]).input_tokens,
            client.responses.input_tokens.count(model="gpt-4o", input="a").input_tokens,
            client.responses.compact(model="gpt-4o", input="a").id,
            client.completions.create(**legacy).choices[0].text,
            [choice.text for chunk in client.completions.create(**legacy, stream=True) for choice in chunk.choices],
            [model.id for model in client.models.list()],
            [model.id for model in claude.models.list()],
            conversation.id,
            client.responses.create(model="gpt-4o", input="a", conversation=conversation.id).output_text,
        ]
        job = client.responses.create(model="gpt-4o", input="Think", background=True)
        while job.status != "completed":
            learnt.append(job.status)
            job = client.responses.retrieve(job.id)
        follow_up = client.responses.create(model="gpt-4o", input="Go on", previous_response_id=job.id)
        return json.dumps([*learnt, job.output_text, follow_up.output_text])
