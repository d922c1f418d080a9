"""`forkmind.open()`: a project's history, from Python."""

import os
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Self

from forkmind.history import exporting, importing, listing, nodes, runs, search, stats, tags, verify
from forkmind.history.models import Hit, Node, Page, Run, Stats, Summary, Tag, Transfer, Verification
from forkmind.history.opening import open_database
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.settings import Settings, load_settings, store_at
from forkmind.wire.neutral import State

_POLL_S = 0.1


class Project:
    """A store and its settings. Safe to share between threads. Nothing is created until something is written."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = open_database(settings)

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._settings.store_dir

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def node(self, ref: str) -> Node:
        """The node that a ref names: an id, a unique prefix, a tag or HEAD, with `~N` and `@N`."""
        return nodes.get_node(self._database, ref)

    def nodes(self) -> Iterator[Node]:
        """Every node, one at a time, in the order stored."""
        return nodes.all_nodes(self._database)

    def log(
        self,
        *,
        run: str | None = None,
        model: str | None = None,
        tool: str | None = None,
        state: State | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Summary]:
        """The nodes with an attempt that meets every condition, newest first."""
        return listing.log(self._database, listing.Where(run, model, tool, state, since, until), limit, cursor)

    def lineage(self, ref: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
        """The path from the root down to a node."""
        return listing.lineage(self._database, ref, limit, cursor)

    def search(self, text: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Hit]:
        """The nodes that introduced this text, in any case, newest text first."""
        return search.search(self._database, text, limit, cursor)

    def runs(self, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Run]:
        """Runs, newest first."""
        return runs.list_runs(self._database, limit, cursor)

    def run(self, ref: str) -> Run:
        """The run with this name, id or id prefix, or `last`."""
        return runs.get_run(self._database, ref)

    def steps(self, run: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
        """Every attempt of a run, retries included, newest first."""
        return listing.log(self._database, listing.Where(run), limit, cursor, steps=True)

    def tags(self, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Tag]:
        """Tags, by name."""
        return tags.list_tags(self._database, limit, cursor)

    def tag(self, name: str, ref: str = "HEAD", *, force: bool = False) -> Tag:
        """Name a node. `force` moves a tag that is in use."""
        return tags.set_tag(self._database, name, ref, force=force)

    def untag(self, name: str) -> Tag:
        """Remove a tag. The node stays."""
        return tags.remove_tag(self._database, name)

    def stats(
        self,
        *,
        run: str | None = None,
        model: str | None = None,
        tool: str | None = None,
        state: State | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
    ) -> Stats:
        """The store's size, and totals for the attempts that meet every condition."""
        return stats.stats(self._database, listing.Where(run, model, tool, state, since, until))

    def verify(self) -> Verification:
        """Read everything back and check it."""
        return verify.verify(self._database)

    def watch(self, *, timeout_s: float | None = None) -> Iterator[Node]:
        """From now on, the node of each attempt that any process records. Ends after `timeout_s` without one."""
        return self._watch(nodes.newest_cursor(self._database), timeout_s)

    def _watch(self, cursor: int, timeout_s: float | None) -> Iterator[Node]:
        quiet_since = time.monotonic()
        while timeout_s is None or time.monotonic() - quiet_since < timeout_s:
            time.sleep(_POLL_S)
            for position, node in nodes.arrivals(self._database, cursor):
                cursor = position
                yield node
                quiet_since = time.monotonic()

    def export_to(self, target: str | os.PathLike[str]) -> Transfer:
        """Write everything to a `.jsonl` file, or to any other path as a folder of node files."""
        return exporting.export_path(self._database, Path(target))

    def import_from(self, source: str | os.PathLike[str]) -> Transfer:
        """Add what an export, or a store of npm ForkMind, holds."""
        return importing.import_path(self._database, Path(source))


def open(path: str | os.PathLike[str] | None = None) -> Project:
    """Open the store in or at `path`. Without one, the store that the command line would use here."""
    return Project(load_settings(Path.cwd(), os.environ, store_dir=None if path is None else store_at(Path(path))))
