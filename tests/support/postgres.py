"""A real PostgreSQL server of the tests' own, and a PgBouncer for it, on loopback."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
from alembic import command
from alembic.config import Config

from forkmind.store import migrations, schema
from forkmind.store.database import Database
from tests.support import eventually, need

PASSWORD = "pg-s3cret-word"


def make_old_schema(connection, revision):
    """Makes the tables of an earlier revision, which is kept under Alembic's usual name as releases did."""
    config = Config(attributes={"connection": connection, "version_table": "alembic_version"})
    config.set_main_option("script_location", migrations.__path__[0])
    command.upgrade(config, revision)


def _user_for(folder):
    """Returns Popen's options for a server that refuses to run as root, and gives the folder to that user."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pgbouncer(url):
    """Puts PgBouncer in transaction mode before a database of `Postgres`, and yields the URL that leads through it.

    It resets the session after every transaction, so whatever relies on one fails each time and not by chance.
    """
    program = need("PgBouncer", "pgbouncer", "/usr/sbin/pgbouncer")
    server_port = urlsplit(url).port
    port = _free_port()
    settings = [
        "[databases]",
        f"* = host=127.0.0.1 port={server_port}",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = plain",
        "auth_file = users",
        "pool_mode = transaction",
        "default_pool_size = 2",
        "server_reset_query_always = 1",
    ]
    with tempfile.TemporaryDirectory(prefix="forkmind-pgbouncer-") as folder:
        Path(folder, "users").write_text(f'"forkmind" "{PASSWORD}"\n')
        Path(folder, "settings.ini").write_text("\n".join(settings) + "\n")
        with subprocess.Popen([program, "-q", "settings.ini"], cwd=folder, env={}, **_user_for(folder)) as process:
            try:
                eventually(lambda: _listens(port))
                yield url.replace(f":{server_port}/", f":{port}/")
            finally:
                process.kill()


class Postgres:
    """A server in a temporary folder, started with these `postgres` options."""

    def __init__(self, *options):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        self._bin = Path(need("PostgreSQL", *map(str, versions), "initdb")).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="forkmind-postgres-"))
        self._numbers = itertools.count()
        self._reused_url = None
        (self._folder / "password").write_text(PASSWORD)
        self._user = _user_for(self._folder)
        self.port = _free_port()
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

        That is much cheaper than making and migrating a new one. Its tables stay, so a test that changes the schema, or
        needs a database without one, takes `new_database`.
        """
        if self._reused_url is None:
            self._reused_url = self.new_database()
            with closing(Database(self._folder, self._reused_url)) as database, database.read():
                pass  # The first use migrates it.
        with psycopg.connect(self._reused_url, autocommit=True) as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            admin.execute(f"TRUNCATE trigrams, {', '.join(schema.metadata.tables)}")
            admin.execute("INSERT INTO counters VALUES (0, 0, 0, 0)")
        return self._reused_url

    def __enter__(self):
        return self

    def __exit__(self, *error):
        try:
            self._run("pg_ctl", "stop", "-w", "-m", "immediate")
        finally:
            shutil.rmtree(self._folder)
