"""The support agent on the OpenAI Agents SDK. With the argument `held`, the provider holds its history."""

import sys

from agents import Agent, Runner, function_tool
from tools import TOOLS

agent = Agent(name="support", model="m", instructions="Be careful.", tools=list(map(function_tool, TOOLS)))
print(Runner.run_sync(agent, "Settle A-1.", auto_previous_response_id="held" in sys.argv).final_output)
