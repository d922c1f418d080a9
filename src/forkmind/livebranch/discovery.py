"""How other processes find the supervisors: each leaves a card, a small JSON file in the store's `live` folder."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from forkmind.livebranch.agent.link import BranchError, Link
from forkmind.livebranch.models import LiveFamily

_BOOT_TIME_MARGIN_S = 5


def cards_folder(store: Path) -> Path:
    return store / "live"


def write_card(path: Path, link: Link) -> None:
    """Say how to reach this process. The link holds a token, so only the file's owner may read it."""

    def open_privately(name: str, flags: int) -> int:
        return os.open(name, flags, 0o600)

    path.parent.mkdir(exist_ok=True)
    with open(path, "w", opener=open_privately) as card:
        json.dump({"formatVersion": 1, "link": str(link), "pid": os.getpid()}, card)


def reachable_supervisors(store: Path) -> Iterator[tuple[Link, LiveFamily]]:
    """Yield the link and the status of each supervisor that answers. The cards of dead ones are deleted."""
    import psutil

    for path in sorted(cards_folder(store).glob("*.json")):
        with suppress(OSError, ValueError, KeyError, BranchError, psutil.Error):
            card = json.loads(path.read_bytes())
            # After a reboot, the process id and the port may be another program's.
            from_earlier_boot = path.stat().st_mtime < psutil.boot_time() - _BOOT_TIME_MARGIN_S
            if from_earlier_boot or not psutil.pid_exists(card["pid"]):
                path.unlink()
                continue
            if psutil.Process(card["pid"]).status() == psutil.STATUS_STOPPED:  # After Ctrl-Z it cannot answer.
                continue
            link = Link.parse(card["link"])
            yield link, msgspec.convert(link.call("status"), LiveFamily)
