# ruff: noqa: SIM115
"""Holds files and databases open across a branch."""

import atexit
import gc
import hashlib
import mmap
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

from common import HINTS, ask, say

from forkmind import live

ask("first")
atexit.unregister(gc.freeze)  # The tests' own start-up would skip the last collection, which flushes these files.
notes, shared_log, big = (
    Path(name).open(mode) for name, mode in (("work/notes", "w"), ("log", "w"), ("work/big", "rb"))
)
notes.write("before ")
shared_log.write("once ")
big.read(10)
with Path("work/mapped").open("w+b") as file:
    file.truncate(8)
    mapped = mmap.mmap(file.fileno(), 8)
scratch = tempfile.TemporaryFile()
folder = tempfile.TemporaryDirectory()
scratch.write(b"kept ")
named = tempfile.NamedTemporaryFile()
atexit.register(lambda: Path("exits").open("a").write("x"))
sqlite3.register_converter("shout", lambda value: value.decode().upper())
databases = [
    sqlite3.connect(path, detect_types=sqlite3.PARSE_DECLTYPES)
    for path in ("work/wal.db", "work/plain.db", "outside.db")
]
for database, mode in zip(databases, ("wal", "delete", "wal"), strict=True):
    database.executescript(f"PRAGMA journal_mode={mode}; CREATE TABLE t (a shout); INSERT INTO t VALUES ('old')")

branch = live.branch({**HINTS, "crash": None, "three": None}, "work")

name = branch.name or "control"
if name == "crash":
    os.abort()
if name == "three":
    raise SystemExit(3)
outcomes = {} if branch.name else branch.wait()
notes.write(name)
mapped[:1] = name[:1].encode()
scratch.write(name.encode())
scratch.seek(0)
rows = []
for database in databases:
    with database:
        database.execute("INSERT INTO t VALUES (?)", (name,))
    rows.append([row[0] for row in database.execute("SELECT a FROM t")])
    if branch.name:
        database.close()
say(
    name,
    {
        "workspace": str(branch.workspace),
        "big": hashlib.sha256(big.read()).hexdigest(),
        "mapped": (branch.workspace / "mapped").read_bytes()[:1].decode(),
        "scratch": scratch.read().decode(),
        "rows": rows,
        "reply": ask("second"),
        "left": [Path(path).exists() for path in (folder.name, named.name, "work/wal.db-wal", "outside.db-wal")],
        "outcomes": {key: [outcome.ok, outcome.exit_code, outcome.answer] for key, outcome in outcomes.items()},
    },
)
print(f"output of {name}", file=sys.stderr)
