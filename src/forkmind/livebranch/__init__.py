"""Live branches: forking a running agent into copies that each get a hint of their own.

Three kinds of process take part:

- The agent runs the code in `agent/`. `agent/forking.py` is where snapshots and children are forked.
- The supervisor (`supervisor.py`) keeps track of the agent's process tree, copies workspaces and writes the results.
- A `forkmind live` command, or the server, sends requests to a supervisor through `control.py`.

A snapshot is a frozen fork of an agent. A fan-out is a snapshot with its children. The agent that the snapshot was
taken of goes on without a new hint, and is the fan-out's control.
"""
