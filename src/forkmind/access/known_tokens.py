"""A server's copy of the named tokens, which a thread keeps up to date.

Requests are checked against the copy, so none costs a query of its own, and a database that hangs holds none up for
long. While the database cannot be read the copy stays as it is, and its age says how far to trust it.
"""

import asyncio
import logging
import math
import threading
import time

from forkmind.access.tokens import stored_tokens
from forkmind.errors import ForkMindError
from forkmind.store.database import Database
from forkmind.store.tokens import TokenRow

log = logging.getLogger("forkmind")

_READ_EVERY_S = 1.0
_SHORTEST_PAUSE_S = 0.2  # Between two reads, however many unknown tokens ask for one.
_PATIENCE_S = 2.0  # For a read that is waited for.
_WAITING_STEP_S = 0.01
_MAX_LOOKED_FOR = 1000


class KnownTokens:
    """The tokens of one database. Nothing is read until `follow` or `catch_up`, so it can be made before a fork."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_digest: dict[bytes, TokenRow] = {}
        self._looked_for: set[bytes] = set()  # Digests that a read has been waited for.
        self._read_at = -math.inf  # When the last read that succeeded began.
        self._tried_at = -math.inf  # When the last read that has ended began.
        self._is_wanted = threading.Event()
        self._is_closed = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def age_s(self) -> float:
        """How old the copy is. It is infinite until the first read succeeds."""
        return time.monotonic() - self._read_at

    def get(self, digest: bytes) -> TokenRow | None:
        return self._by_digest.get(digest)

    def follow(self) -> None:
        """Read the tokens now and then every second, unless that has begun already."""
        if self._thread is None:
            # A daemon, so that a database that hangs does not keep the process from ending.
            self._thread = threading.Thread(target=self._keep_reading, name="forkmind-tokens", daemon=True)
            self._thread.start()

    async def look_for(self, digests: set[bytes]) -> None:
        """If none of these is known, wait for a read, since a token may have been made a moment ago.

        A token is stored before anyone has it. So one that was waited for once is not waited for again.
        """
        if digests <= self._looked_for or any(digest in self._by_digest for digest in digests):
            return
        await self.catch_up()
        if len(self._looked_for) >= _MAX_LOOKED_FOR:
            self._looked_for.clear()
        self._looked_for |= digests

    async def catch_up(self) -> None:
        """Wait until the copy has what was stored before now, or reading it has failed or taken too long."""
        asked_at = time.monotonic()
        self._is_wanted.set()
        self.follow()
        while self._tried_at < asked_at and time.monotonic() < asked_at + _PATIENCE_S:  # noqa: ASYNC110
            await asyncio.sleep(_WAITING_STEP_S)

    def close(self) -> None:
        self._is_closed.set()
        self._is_wanted.set()
        if self._thread:
            self._thread.join(_PATIENCE_S)

    def _keep_reading(self) -> None:
        while not self._is_closed.is_set():
            self._is_wanted.clear()
            self._read()
            if not self._is_closed.wait(_SHORTEST_PAUSE_S):
                self._is_wanted.wait(_READ_EVERY_S - _SHORTEST_PAUSE_S)

    def _read(self) -> None:
        began_at = time.monotonic()
        try:
            self._by_digest = {row.digest: row for row in stored_tokens(self._database)}
            self._read_at = began_at
        except (ForkMindError, OSError) as error:
            is_first_failure = self._tried_at == self._read_at
            if is_first_failure and self._by_digest:
                log.warning("Named tokens are checked against an earlier copy until the store can be read. %s", error)
        self._tried_at = began_at
