"""Keeps replies in memory, under their lineage keys, until the store has them."""

from collections.abc import Iterable

from forkmind.store.links import Candidate
from forkmind.wire.neutral import Reply


class PendingReplies:
    """Replies that a client may already be continuing, though they are not in the store yet."""

    def __init__(self) -> None:
        self._by_key: dict[int, dict[str, Candidate]] = {}  # The inner key is the attempt's id.
        self._keys_of: dict[str, set[int]] = {}  # By the attempt's id.
        self._replies: dict[str, tuple[Candidate, Reply]] = {}  # By the attempt's id.

    def add(self, candidate: Candidate, reply: Reply, keys: set[int]) -> None:
        """Keep a reply under these keys, in place of any that it had."""
        self.remove(candidate.attempt_id)
        self._keys_of[candidate.attempt_id] = keys
        self._replies[candidate.attempt_id] = (candidate, reply)
        for key in keys:
            self._by_key.setdefault(key, {})[candidate.attempt_id] = candidate

    def remove(self, attempt_id: str) -> None:
        self._replies.pop(attempt_id, None)
        for key in self._keys_of.pop(attempt_id, ()):
            del self._by_key[key][attempt_id]
            if not self._by_key[key]:
                del self._by_key[key]

    def known(self, keys: Iterable[int]) -> set[int]:
        """Those of the keys that some reply here has."""
        if not self._by_key:
            return set()
        return self._by_key.keys() & keys

    def candidates(self, key: int) -> list[Candidate]:
        return list(self._by_key.get(key, {}).values())

    def reply_of(self, attempt_id: str) -> tuple[Candidate, Reply] | None:
        return self._replies.get(attempt_id)
