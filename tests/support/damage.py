"""Damaging a store's file, as a failing disk would."""

import sqlite3
from contextlib import closing

PAGE_BYTES = 4096


def pages_of(store, name, kind="leaf"):
    """(page number, rows in it) for one kind of page of a table or an index."""
    with closing(sqlite3.connect(store / "history.db")) as raw:
        return raw.execute("SELECT pageno, ncell FROM dbstat WHERE name = ? AND pagetype = ?", [name, kind]).fetchall()


def zero_page(store, number):
    with (store / "history.db").open("r+b") as file:
        file.seek((number - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def zero_first(store, name, kind="leaf"):
    """Zero the first such page, and return how many rows it had."""
    number, rows = pages_of(store, name, kind)[0]
    zero_page(store, number)
    return rows
