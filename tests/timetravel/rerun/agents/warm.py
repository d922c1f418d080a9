"""Runs an agent several times for one import of its SDK, which takes far longer than the agent does.

`warm.py serve MODULE...` imports the modules and listens in the current folder. `warm.py AGENT ARG...` then stands for
`python AGENT ARG...`: a fresh fork of the server runs the agent with the caller's environment and standard streams.
"""

import importlib
import json
import os
import runpy
import socket
import sys

ADDRESS = "warm.socket"


def serve(modules):
    for module in modules:
        importlib.import_module(module)
    listener = socket.create_server(ADDRESS, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        caller, _ = listener.accept()
        if os.fork() == 0:
            become_agent(caller)
            return
        _, status = os.wait()
        with caller:
            caller.sendall(bytes([status != 0]))


def become_agent(caller):
    _, streams, _, _ = socket.recv_fds(caller, 1, 3)
    for standard, received in enumerate(streams):
        os.dup2(received, standard)
    with caller.makefile() as lines:
        sys.argv, environment = json.loads(lines.readline())
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_path(sys.argv[0], run_name="__main__")


def call(arguments):
    """Returns 0 if the agent ended well, and 1 if not."""
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(ADDRESS)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
        return server.recv(1)[0]


if sys.argv[1] == "serve":
    serve(sys.argv[2:])
else:
    sys.exit(call(sys.argv[1:]))
