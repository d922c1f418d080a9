"""Handing a run to a second project, and looking into the file that carried it."""

from pathlib import Path

from forkmind.history.files.container import read_records


def handed_over(box, run, receiver, *, trust=False, **options):
    """Shares a run, imports it, and returns what the share reported."""
    shared = box.open().share(run, box.home / "bug.forkmind", **options)
    assert receiver.open().import_from(shared.path, trust=trust).skipped == []
    return shared


def unpacked(path):
    with Path(path).open("rb") as file:
        return b"".join(data for _, data in read_records(file))
