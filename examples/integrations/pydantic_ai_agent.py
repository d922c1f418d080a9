"""Pydantic AI: a tool loop, then a branch from its first node.

forkmind run --provider mock -- python examples/integrations/pydantic_ai_agent.py [MODEL]
"""

import asyncio
import os
import sys

from openai import DefaultAsyncHttpxClient
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

PROXY = os.environ.get("FORKMIND_PROXY", "http://127.0.0.1:4500")
MODEL = sys.argv[1] if sys.argv[1:] else "gpt-4o-mini"

nodes = []
next_headers = {}


async def send_parent(request):
    """Only one call names the parent, so the rest of its loop chains onto it."""
    request.headers.update(next_headers)


async def note_node(response):
    # A failed call has no such header, so its retry names the parent again.
    if node := response.headers.get("x-forkmind-node-id"):
        nodes.append(node)
        next_headers.clear()


def temperature(city: str) -> str:
    """The temperature in a city."""
    return {"Oslo": "4 C", "Lima": "19 C", "Cairo": "28 C"}.get(city, "unknown")


http_client = DefaultAsyncHttpxClient(event_hooks={"request": [send_parent], "response": [note_node]})
provider = OpenAIProvider(base_url=f"{PROXY}/v1", http_client=http_client)
agent = Agent(OpenAIChatModel(MODEL, provider=provider), tools=[temperature])


async def ask(question):
    first = len(nodes)
    result = await agent.run(question)
    print(" > ".join(nodes[first:]), result.output)


async def main():
    await ask("Is Oslo warmer than Lima?")
    # This question shares no history with the first, so without the header it would be a new root.
    next_headers["x-forkmind-parent"] = nodes[0]
    await ask("How warm is Cairo?")


asyncio.run(main())
