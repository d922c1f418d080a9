"""The server of `forkmind start`: the HTTP API and the dashboard, behind the recording proxy.

`serve` starts it and `api` puts its routes together. Most other modules hold the routes of one subject.

A route's name is its operation id, and its docstring and those of its models are in the OpenAPI document. FastAPI runs
a plain `def` route in a thread. A route that reads a body is `async`, so it hands blocking work to a thread itself.
"""
