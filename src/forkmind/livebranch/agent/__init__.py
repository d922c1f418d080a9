"""The code that runs inside an agent. `api.py` is what the agent calls, and `forking.py` forks snapshots and children.

The other modules each carry one kind of state across the fork. All use only the standard library, since the agent's
Python may have nothing else.
"""
