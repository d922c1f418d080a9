"""Live branches. `agent` runs inside the agent, and the rest in the process that supervises it."""
