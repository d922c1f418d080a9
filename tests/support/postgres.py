"""A real PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import psycopg

from tests.support import eventually, need

PASSWORD = "pg-s3cret-word"


class Postgres:
    """A server in a temporary folder, started with these `postgres` options."""

    def __init__(self, *options):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        self._bin = Path(need("PostgreSQL", *map(str, versions), "initdb")).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="forkmind-postgres-"))
        self._numbers = itertools.count()
        self._reused_url = None
        self._user = {}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._options = " ".join([f"-h 127.0.0.1 -p {self.port} -k ''", *options])
        # A language's collation, as most real databases have: it orders text unlike SQLite.
        locale = ("--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en")
        self._run("initdb", "-N", "-E", "UTF8", *locale, "-U", "forkmind", "-A", "password", "--pwfile=password")
        self.start()

    def _run(self, program, *args):
        command = [self._bin / program, "-D", self._folder / "data", *args]
        done = subprocess.run(command, cwd=self._folder, env={}, capture_output=True, text=True, **self._user)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", self._options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "fast")

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Suspends the server, so that connections stay open and get no answer.

        The server is frozen first and thawed last. Meanwhile it starts no child and reaps none, so the list holds.
        """
        server = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        with ExitStack() as thaw:
            server.suspend()
            thaw.callback(server.resume)
            eventually(lambda: server.status() == psutil.STATUS_STOPPED)
            for child in server.children():
                child.suspend()
                thaw.callback(child.resume)
            yield

    def url(self, name):
        return f"postgresql://forkmind:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """Creates an empty database and returns its URL."""
        name = f"history{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def emptied_database(self):
        """Empties the database that tests take turns with, and returns its URL.

        That is much cheaper than a new one, which has hundreds of files to copy and later to delete.
        """
        if self._reused_url is None:
            self._reused_url = self.new_database()
        with psycopg.connect(self._reused_url, autocommit=True) as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            admin.execute("DROP SCHEMA public CASCADE")
            admin.execute("CREATE SCHEMA public")
        return self._reused_url

    def __enter__(self):
        return self

    def __exit__(self, *error):
        try:
            self._run("pg_ctl", "stop", "-w", "-m", "immediate")
        finally:
            shutil.rmtree(self._folder)
