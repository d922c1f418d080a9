"""A smolagents agent whose tool asks a web service. It reads its task from standard input."""

import sys

import requests
from smolagents import CodeAgent, OpenAIModel, tool

SERVICE_URL = sys.argv[1]


@tool
def weather(town: str) -> str:
    """Gives the weather in a town.

    Args:
        town: The town's name.
    """
    return requests.get(f"{SERVICE_URL}/weather", params={"town": town}, timeout=30).text


agent = CodeAgent(tools=[weather], model=OpenAIModel("gpt-4o"), max_steps=5)
print("Answer:", agent.run(sys.stdin.read()))
