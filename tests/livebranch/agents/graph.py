"""A LangGraph agent that knows nothing of ForkMind."""

import json
import os
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver


def lookup(order: str) -> str:
    """Look the order up."""
    with Path("effects").open("a") as effects:
        effects.write("lookup\n")
    while not list(Path(os.environ["TMPDIR"]).glob("forkmind-live-*/wanted-*")):  # Until the test asks.
        time.sleep(0.01)
    return "found"


with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    agent = create_agent(ChatOpenAI(model="m", disable_streaming=True), [lookup], checkpointer=saver)
    config = {"configurable": {"thread_id": "1"}}
    for _ in agent.stream({"messages": [("user", "Settle it.")]}, config, stream_mode="messages"):
        pass
    print(json.dumps([message.content for message in agent.get_state(config).values["messages"]]))
