"""The support agent on LangGraph."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from tools import TOOLS

agent = create_agent(ChatOpenAI(model="m"), TOOLS, system_prompt="Be careful.")
print(agent.invoke({"messages": [("user", "Settle A-1.")]})["messages"][-1].content)
