"""A LangGraph ReAct agent that is branched after its third step. Start it with run.py."""

import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_openai import ChatOpenAI
from tools import get_weather, search_places

from forkmind import live

TASK = "Plan two days: one in Kyoto, then one in Osaka."
PROMPT = "You plan trips. Call one tool at a time. Check each city's weather, then search for places, then answer."
HINTS = {
    "thorough": "Be thorough: look up food too, and fill both days.",
    "minimal": "Be minimal: one sight a day, and no more research.",
    "cost": "Be cost-minded: look for free places, and spend as little as you can.",
}
BRANCH_AFTER = 3  # A step is a model call and the tools that it asks for.

branch = None


@wrap_tool_call
def announce(request, handler):
    print(f"{request.tool_call['name']} {request.tool_call['args']}", flush=True)  # A child prints to its own log.
    return handler(request)


def fork():
    """Returns four times: in this process, which is the control, and in each child."""
    print(f"Branching into {', '.join(HINTS)}. The control goes on here.", flush=True)
    return live.branch(hints=HINTS, workspace="work")


model = ChatOpenAI(model=os.environ["LLM_MODEL"])  # `forkmind run` has pointed it at the proxy.
agent = create_agent(model, [get_weather, search_places], system_prompt=PROMPT, middleware=[announce])

steps = 0
for state in agent.stream({"messages": [("user", TASK)]}, {"recursion_limit": 50}, stream_mode="values"):
    if state["messages"][-1].type == "tool":
        steps += 1
    if steps == BRANCH_AFTER and branch is None:
        branch = fork()

if branch is None:  # A real model may answer in fewer steps.
    branch = fork()
    state = agent.invoke({"messages": [*state["messages"], ("user", "Revise the plan.")]}, {"recursion_limit": 50})

(branch.workspace / "plan.md").write_text(state["messages"][-1].text + "\n", encoding="utf-8")

if branch.name is None:
    failed = [child for child in branch.wait().values() if not child.ok]
    if failed:
        sys.exit("\n".join(f"{child.name} failed. See {child.log}" for child in failed))
