"""Gives shell scripts a `forkmind` that is forked with its imports done, as in `forked.py`.

A stand-in comes first on PATH. It hands its arguments, folder, environment and streams to the test's process, which
forks the command and answers with the exit code. Signals are not passed on.
"""

import pickle
import socket
import socketserver
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from os import fdopen, pathsep
from pathlib import Path

from tests.support.forked import ForkedCommand

_STAND_IN = """\
#!{python} -IS
import os, pickle, socket, sys
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect({address!r})
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(pickle.dumps((sys.argv[1:], os.getcwd(), dict(os.environ))))
    sys.exit(int(connection.makefile().read()))
"""


class _RunCommand(socketserver.StreamRequestHandler):
    """Runs one stand-in's command."""

    def handle(self):
        _, descriptors, _, _ = socket.recv_fds(self.request, 1, 3)
        args, cwd, env = pickle.load(self.rfile)
        with ExitStack() as streams:
            stdin, stdout, stderr = (streams.enter_context(fdopen(number, "rb", buffering=0)) for number in descriptors)
            command = ForkedCommand(args, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
        self.server.commands.append(command)
        self.wfile.write(str(command.wait()).encode())


@contextmanager
def forking_in_shells(box):
    """Puts the stand-in on the sandbox's PATH, and ends whatever it started at the end."""
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be shorter than pytest's are.
        address = str(Path(folder, "socket"))
        stand_in = Path(folder, "forkmind")
        stand_in.write_text(_STAND_IN.format(python=Path(sys.executable).resolve(), address=address))
        stand_in.chmod(0o755)
        box.env["PATH"] = folder + pathsep + box.env["PATH"]
        with socketserver.ThreadingUnixStreamServer(address, _RunCommand) as server:
            server.commands = []
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()
                for command in server.commands:
                    command.kill()  # It still runs if the test timed out.
