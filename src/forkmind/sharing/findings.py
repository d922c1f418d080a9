"""Keeps account of the secrets that a pass over a run comes upon, and of where they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from forkmind.masking.names import SHORTEST_SECRET
from forkmind.sharing.known_secrets import KnownSecrets
from forkmind.sharing.models import FoundSecret, SecretKind

_PLACES_SHOWN = 5
_KINDS_IN_ORDER = ("key-file", "variable", "pattern", "likely")
_LONG_CHARACTERS = 20


class SecretFindings:
    """The secrets found so far. `place` says in words what is being looked at."""

    def __init__(self, known: KnownSecrets) -> None:
        self.known = known
        self.place = ""
        self.unsearchable: set[str] = set()  # The places that hold something other than text.
        self.key_file_quotes: dict[str, list[str]] = {}  # The tools' results with a line of a key file, by that file.
        self.clean_digests: set[bytes] = set()  # Of the files and bodies in which there was none.
        self._places: dict[str, dict[str, None]] = {}  # By secret, in the order found.
        self._guessed: set[str] = set()

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        outer = self.place
        self.place = place
        try:
            yield
        finally:
            self.place = outer

    def add(self, secret: str, *, is_guess: bool) -> None:
        if secret not in self._places and is_guess:
            self._guessed.add(secret)
        self._places.setdefault(secret, {})[self.place] = None

    @property
    def texts(self) -> list[str]:
        return list(self._places)

    @property
    def distinctive_texts(self) -> list[str]:
        """The secrets to mask wherever they stand. A word that followed "password:" may be just a word elsewhere."""
        return [secret for secret in self._places if _is_distinctive(secret)]

    def listed(self) -> list[FoundSecret]:
        """Each secret, the surest first."""
        found = []
        for secret, places in self._places.items():
            kind, what = self._describe(secret)
            found.append(FoundSecret(kind=kind, what=what, places=[*places][:_PLACES_SHOWN], place_count=len(places)))
        return sorted(found, key=lambda secret: _KINDS_IN_ORDER.index(secret.kind))

    def _describe(self, secret: str) -> tuple[SecretKind, str]:
        if secret in self.known.values:
            return self.known.values[secret]
        if secret not in self._guessed:
            return "pattern", f"text that a pattern matches, {len(secret):,} characters"
        if secret.startswith("-----BEGIN"):
            return "likely", "a private key"
        return "likely", f"a key, token or password of {len(secret):,} characters"


def _is_distinctive(secret: str) -> bool:
    if len(secret) < SHORTEST_SECRET:
        return False
    is_mixed = re.search(r"\d", secret) and re.search(r"[A-Za-z]", secret)
    return bool(is_mixed) or (len(secret) >= _LONG_CHARACTERS and not re.fullmatch(r"[a-z_. ]+|[A-Z_]+", secret))
