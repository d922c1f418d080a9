"""What can be asked of a share, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from forkmind.history.models import Model

SecretKind = Literal["key-file", "variable", "pattern", "likely"]


@dataclass(frozen=True, kw_only=True)
class ShareOptions:
    """`patterns` are regular expressions for more text to mask. Giving any turns `redact` on.

    `as_page` makes the listing speak of a page, which cannot be rerun.
    """

    files: bool = True
    redact: bool = False
    patterns: Sequence[str] = ()
    as_page: bool = False


class FoundSecret(Model, frozen=True, kw_only=True):
    """One secret, without its text. `what` describes it, and `places` has the first few of its `place_count` places.

    It is from a `key-file` such as `.env`, is the value of a `variable` of the environment, matches a `pattern` of the
    user's, or is a `likely` key or password by its form or its label.
    """

    kind: SecretKind
    what: str
    places: list[str]
    place_count: int


class ShareListing(Model, frozen=True, kw_only=True):
    """What a share of a run holds.

    `forks` counts forks and replayed steps, and `probes` the calls of blame. `earlier_turns` are those of other runs
    that the provider held for this one. `files` is null if there is no workspace in it, and `key_files` are those of
    which only the name goes in. `secrets` has the first 100 of `secret_count`. They are masked if `redacted`.
    """

    run: str
    name: str | None
    command: list[str]
    steps: int
    forks: int
    probes: int
    earlier_turns: int
    other_calls: int
    input_bytes: int
    blame_reports: int
    tags: int
    masks: int
    files: int | None
    file_bytes: int
    key_files: list[str]
    secrets: list[FoundSecret]
    secret_count: int
    redacted: bool
    notes: list[str]


class Shared(ShareListing, frozen=True, kw_only=True):
    """A share that was written to `path`."""

    path: str
    size_bytes: int
    encrypted: bool
