"""The OpenAI Agents SDK: a streamed tool loop, then a branch from its first node.

forkmind run --provider mock -- python examples/integrations/openai_agents_sdk.py [MODEL]
"""

import asyncio
import os
import sys

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI, DefaultAsyncHttpxClient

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


@function_tool
def temperature(city: str) -> str:
    """The temperature in a city."""
    return {"Oslo": "4 C", "Lima": "19 C", "Cairo": "28 C"}.get(city, "unknown")


set_tracing_disabled(True)  # Traces would go straight to OpenAI, whichever provider answers.
client = AsyncOpenAI(
    base_url=f"{PROXY}/v1",
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
    http_client=DefaultAsyncHttpxClient(event_hooks={"request": [send_parent], "response": [note_node]}),
)
agent = Agent(name="Weather", model=OpenAIResponsesModel(MODEL, client), tools=[temperature])


async def ask(question):
    first = len(nodes)
    result = Runner.run_streamed(agent, question)
    async for _event in result.stream_events():
        pass
    print(" > ".join(nodes[first:]), result.final_output)


async def main():
    await ask("Is Oslo warmer than Lima?")
    # This question shares no history with the first, so without the header it would be a new root.
    next_headers["x-forkmind-parent"] = nodes[0]
    await ask("How warm is Cairo?")


asyncio.run(main())
