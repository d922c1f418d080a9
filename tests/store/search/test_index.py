"""The trigram index changes how long a search takes, and never what it finds."""

import random
from contextlib import closing
from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forkmind.history.read.search import search
from forkmind.store.database import Database
from forkmind.store.search.folding import fold
from tests.support import user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox

WORDS = ["the", "station", "Straße", "on", "a", "read_file(path)", "мир", "東京", "\n", "\uffff"]
_chance = random.Random(1)
TEXTS = [f"{' '.join(_chance.choices(WORDS, k=12))} #{number}" for number in range(400)]

PHRASES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)
EXCERPTS = st.builds(
    lambda text, start, size: text[start : start + size], st.sampled_from(TEXTS), st.integers(0, 20), st.integers(1, 30)
)


def test_a_long_text_is_found_by_any_stretch_and_leaves_the_index_with_its_node(box, project):
    text = " ".join(f"line {number} of many" for number in range(3000))
    with Recorder(box) as record:
        node_id = record.chat(user(text), reply="").node_id
    for start, length in product((0, 16_000, 32_700, len(text) - 30), (30, 600)):
        assert [hit.id for hit in project.search(text[start : start + length]).items] == [node_id]
    project.remove(node_id)
    with closing(Database(box.store)) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM trigram_terms").scalar() == 0


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A database with a node for each of TEXTS, and each node's folded text by its id."""
    with (
        Sandbox(tmp_path_factory.mktemp("corpus"), "http://127.0.0.1:9") as box,
        closing(Database(box.store)) as database,
    ):
        with Recorder(box) as record:
            texts = {record.chat(user(text), reply="").node_id: fold(text) for text in TEXTS}
        yield database, texts


@settings(max_examples=160)
@example("\uffff")
@given(query=PHRASES | EXCERPTS)
def test_search_agrees_with_reading_everything(corpus, query):
    database, texts = corpus
    page = search(database, query, limit=200)
    hits = list(page.items)
    if page.next_cursor:
        hits += search(database, query, limit=200, cursor=page.next_cursor).items
    expected = [node_id for node_id, text in reversed(texts.items()) if fold(query) in text]
    assert [hit.id for hit in hits] == expected


def test_a_phrase_is_not_found_in_texts_that_only_have_its_trigrams_before_or_after_an_import(box, tmp_path):
    with Recorder(box) as record:
        for number in range(30):
            record.chat(user(f"red fox, a fox ran {number}"))
    recorded = box.store
    exported = box.cli("export").stdout
    box.env["FORKMIND_DIR"] = str(tmp_path / "imported")
    box.cli("import", stdin=exported)
    for folder in (recorded, tmp_path / "imported"):
        with closing(Database(folder)) as database:
            assert search(database, "red fox ran").items == []
            assert len(search(database, "a fox ran", limit=50).items) == 30
