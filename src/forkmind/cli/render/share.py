"""The list of what goes into a shared run."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from forkmind.cli.render.wording import count

if TYPE_CHECKING:
    from forkmind.sharing.models import ShareListing

_SECRETS_SHOWN = 20
_KEY_FILES_SHOWN = 10


def size(size_bytes: int) -> str:
    if size_bytes < 1 << 10:
        return count(size_bytes, "byte")
    if size_bytes < 1 << 20:
        return f"{size_bytes / (1 << 10):.1f} KiB"
    return f"{size_bytes / (1 << 20):,.1f} MiB"


def listing_lines(listing: "ShareListing", *, remedy: str = "Add --redact to mask them.") -> Iterator[str]:
    yield f"From run {listing.name or listing.run}, these go in:"
    yield from (f"  {line}" for line in _contents(listing))
    if listing.key_files:
        more = len(listing.key_files) - _KEY_FILES_SHOWN
        names = ", ".join(listing.key_files[:_KEY_FILES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
        yield f"Key files stay behind: {names}"
    yield from _secrets(listing, remedy)
    yield from listing.notes


def _contents(listing: "ShareListing") -> Iterator[str]:
    yield count(listing.steps, "step")
    counted = {
        "fork or replayed step": listing.forks,
        "earlier turn": listing.earlier_turns,
        "other call": listing.other_calls,
        "blame report": listing.blame_reports,
        "probe": listing.probes,
        "tag": listing.tags,
        "rerun mask": listing.masks,
    }
    for noun, number in counted.items():
        if number:
            yield count(number, noun).replace("fork or replayed steps", "forks and replayed steps")
    if listing.input_bytes:
        yield f"the input, {size(listing.input_bytes)}"
    if listing.files is not None:
        yield f"{count(listing.files, 'file')}, {size(listing.file_bytes)}"
    if listing.command:
        command = " ".join(shlex.join(listing.command).split())
        yield f"the command `{command[:200]}` and its folder's path, without its environment"


def _secrets(listing: "ShareListing", remedy: str) -> Iterator[str]:
    if not listing.secrets:
        yield "Nothing looks like a secret."
        return
    yield "These look like secrets, and are masked:" if listing.redacted else "These look like secrets, and go in too:"
    for secret in listing.secrets[:_SECRETS_SHOWN]:
        more = secret.place_count - len(secret.places)
        places = "; ".join(secret.places) + (f"; and {more:,} more" if more else "")
        yield " ".join(["  " + secret.what + ",", "in", *places.split()])
    if listing.secret_count > _SECRETS_SHOWN:
        yield f"  and {listing.secret_count - _SECRETS_SHOWN:,} more"
    if not listing.redacted:
        yield remedy
