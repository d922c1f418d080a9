"""Packed files from someone else, made without starting a program."""

import msgspec

from forkmind.history.files.nodefile import NodeFile
from forkmind.history.files.packfile import PackWriter
from forkmind.history.files.run_data_file import WorkspaceFile
from forkmind.history.records import AttemptMeta, NewAttempt, RunRecord
from forkmind.history.requests import ID_LENGTH, RequestParser
from forkmind.history.workspace.records import Entry, Page, Start, digest_of
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialects import dialect_named
from tests.support import encode
from tests.support.sandbox import CHAT
from tests.support.upstream import completion


def run(run_id="theirs", name="bug", **fields):
    return RunRecord(**{"id": run_id, "name": name, "started_us": 1, "ended_us": 2, "cwd": "/sender/work", **fields})


def node(question="hi", answer="OK", attempt="call1", node_id=None, tags=(), **meta):
    """A root with one attempt. `meta` has fields of that attempt."""
    body = encode({"model": "m", "messages": [{"role": "user", "content": question}]})
    request = RequestParser().parse(dialect_named("chat"), body, CHAT)
    digest = request.key_under(None)
    usual = {"started_us": 1, "run": "theirs", "step": 1, "provider": "openai", "path": CHAT, "status": 200}
    new = NewAttempt(
        key=f"{node_id}.{digest}" if node_id else digest,
        node_id=node_id or digest[:ID_LENGTH],
        parent_id=None,
        created_us=1,
        request=request,
        meta=AttemptMeta(id=attempt, **usual | meta),
        body=CompressedBody(encode(completion(answer))),
    )
    return NodeFile(attempts=[new], tags=list(tags))


def workspace(files, links=None, omitted=(), root="/sender/work"):
    """The first snapshot of the run `theirs`. `files` and `links` have their texts by path."""
    contents = {}
    tree = dict.fromkeys(omitted, Entry(kind="omitted"))
    for kind, texts in (("file", files), ("link", links or {})):
        for path, text in texts.items():
            digest = digest_of(text.encode())
            contents[digest] = text.encode()
            tree[path] = Entry(kind=kind, mode=0o755, digest=digest)
    for path in list(tree):
        while path:
            path = path.rpartition("/")[0]
            tree[path] = Entry(kind="folder", mode=0o755)
    paths = sorted(tree)
    listing = Page(
        paths=[path.encode() for path in paths], entries=[tree[path] for path in paths], stamps=[0] * len(paths)
    )
    page = msgspec.msgpack.encode(listing)
    contents[digest_of(page)] = page
    start = Start(root=str(root).encode(), pages=[digest_of(page)], files=len(files), size=0)
    snapshots = [msgspec.msgpack.encode(start)]
    return WorkspaceFile(run_id="theirs", snapshots=snapshots, digests=set(contents), read_content=contents.__getitem__)


def receive(box, *records, trust=False):
    """Writes the records to `sent.forkmind` in the sandbox's home, and imports that."""
    path = box.home / "sent.forkmind"
    with path.open("wb") as out:
        writer = PackWriter(out)
        for record in records:
            writer.add(record)
        writer.finish()
    return box.open().import_from(path, trust=trust)
