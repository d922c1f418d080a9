"""The spool holds node files, and neither writing nor storing them needs memory for more than one."""

import tracemalloc
from contextlib import closing

import pytest

from forkmind.errors import StoreError
from forkmind.history.files import spool
from forkmind.history.files.nodefile import encode_node
from forkmind.history.files.opening import open_database
from forkmind.store.database import Database
from tests.support import assistant, encode, user
from tests.support.attempts import new_attempt, stored_count


@pytest.fixture
def database(box):
    with closing(Database(box.store)) as database:
        yield database


def put(database, attempt):
    file = spool.file_for(database, attempt)
    spool.write(database, file, on_progress=lambda: None)
    return file.path


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def with_image(number, size):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{number}{'A' * size}"}}
    return new_attempt(body=encode({"messages": [user([image])]}))


@pytest.mark.parametrize(
    "body",
    [
        encode({"model": "m", "messages": [user("a"), assistant("é" * 300), user("c")], "tools": []}),
        b'{ "messages": [], "request": {}, "n": 1.0, "text": "\\ud800" }',
        b"{}",
        b"[1]",
        b"\xff not JSON",
        b"",
    ],
)
def test_a_spooled_attempt_is_its_node_file_without_a_content_digest(database, body, monkeypatch):
    attempt = new_attempt(body=body)
    spooled = put(database, attempt).read_bytes()
    monkeypatch.setattr("forkmind.history.files.nodefile._content_digest", lambda *args: None)
    assert spooled == encode_node([attempt], attempt)


def test_spooling_does_not_copy_the_request(database):
    attempt = with_image(0, 8_000_000)
    assert peak_bytes(lambda: put(database, attempt)) < 3_000_000


def test_opening_a_store_does_not_hold_the_whole_spool(box, database, monkeypatch):
    monkeypatch.setattr("forkmind.history.pieces._CACHE_BYTES", 0)
    with database.write():
        pass
    for number in range(40):
        put(database, with_image(number, 250_000))
    settings = box.settings()
    assert peak_bytes(lambda: open_database(settings).close()) < 5_000_000
    assert stored_count(database) == 40


def test_a_file_too_large_for_memory_does_not_hold_up_the_rest(database, monkeypatch):
    decode = spool.decode

    def short_of_memory(text, parser):
        if b"huge" in text:
            raise MemoryError
        return decode(text, parser)

    monkeypatch.setattr(spool, "decode", short_of_memory)
    huge = put(database, new_attempt("huge"))
    put(database, new_attempt("small"))
    with pytest.raises(StoreError, match="MemoryError"):
        spool.drain(database, on_damaged=pytest.fail)
    assert spool.spooled(database) == [huge]
    assert stored_count(database) == 1
