"""A LangChain agent, which is a LangGraph graph: a tool loop, then a branch from its first node.

forkmind run --provider mock -- python examples/integrations/langchain_agent.py [MODEL]
"""

import os
import sys
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

PROXY = os.environ.get("FORKMIND_PROXY", "http://127.0.0.1:4500")
MODEL = sys.argv[1] if sys.argv[1:] else "gpt-4o-mini"


def temperature(city: str) -> str:
    """The temperature in a city."""
    return {"Oslo": "4 C", "Lima": "19 C", "Cairo": "28 C"}.get(city, "unknown")


@dataclass
class Branch:
    parent: str | None = None


@wrap_model_call
def send_parent(request, handler):
    """Only the call that answers the question names a parent, so the rest of the loop chains onto it."""
    parent = request.runtime.context.parent
    if parent and isinstance(request.messages[-1], HumanMessage):
        settings = {**request.model_settings, "extra_headers": {"x-forkmind-parent": parent}}
        request = request.override(model_settings=settings)
    return handler(request)


model = ChatOpenAI(
    model=MODEL,
    base_url=f"{PROXY}/v1",
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
    include_response_headers=True,
)
agent = create_agent(model, [temperature], middleware=[send_parent], context_schema=Branch)


def ask(question, parent=None):
    messages = agent.invoke({"messages": [HumanMessage(question)]}, context=Branch(parent))["messages"]
    replies = [message for message in messages if isinstance(message, AIMessage)]
    nodes = [reply.response_metadata["headers"]["x-forkmind-node-id"] for reply in replies]
    print(" > ".join(nodes), messages[-1].text)
    return nodes


nodes = ask("Is Oslo warmer than Lima?")
# This question shares no history with the first, so without the header it would be a new root.
ask("How warm is Cairo?", parent=nodes[0])
