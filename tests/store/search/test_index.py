"""The two indexes change how long a search takes, and never what it finds."""

import random
from contextlib import closing
from itertools import chain, product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forkmind.capture.recorder.writer import Writer
from forkmind.history.read.search import search
from forkmind.history.write.indexing import Indexer, index_all
from forkmind.store.database import Database
from forkmind.store.search import shingles
from forkmind.store.search.candidates import candidates
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import last_passage_id
from forkmind.store.search.shingling import last_shingled
from tests.support import eventually, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox

WORDS = ["the", "station", "Straße", "on", "a", "read_file(path)", "мир", "東京", "\n", "\uffff"]
_chance = random.Random(1)
TEXTS = [f"{' '.join(_chance.choices(WORDS, k=12))} #{number}" for number in range(400)]


def unshingled(database):
    with database.read() as connection:
        return last_passage_id(connection) - last_shingled(connection)


@given(st.text("ae tn_é\n東", max_size=60), st.data())
def test_a_text_has_the_shingles_of_its_substrings(text, data):
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    assert set(shingles.query(text[start:end]).split()[::2]) <= set(shingles.terms(text).split())


@pytest.mark.parametrize("steps", [0, 1, 2, 4])
def test_a_long_text_is_indexed_in_steps_and_is_found_and_removed_after_any(box, project, monkeypatch, steps):
    monkeypatch.setattr(Writer, "_index_more", lambda _: False)
    text = " ".join(f"line {number} of many" for number in range(3000))
    with Recorder(box) as record:
        node = record.chat(user(text), reply="").node_id
    with closing(Database(box.store)) as database:
        indexer = Indexer(database)
        assert all(indexer.step(1) for _ in range(steps)) and unshingled(database) == (steps < 4)
        for edge, before, length in product((1 << 14, 1 << 15), (1, 20, 255, 400), (30, 600)):
            assert [hit.id for hit in project.search(text[edge - before :][:length]).items] == [node]
        project.remove(node)
        assert not indexer.step(1)
        with database.read() as connection:
            connection.exec_driver_sql("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, shingles, row)")
            assert connection.exec_driver_sql("SELECT count(*) FROM temp.terms").scalar() == 0


@pytest.fixture(scope="module", params=[0, 5, 40, len(TEXTS)], ids="{} unshingled".format)
def corpus(request, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        Sandbox(tmp_path_factory.mktemp("corpus"), "http://127.0.0.1:9") as box,
        closing(Database(box.store)) as database,
    ):
        patch.setattr(Writer, "_index_more", lambda _: False)
        nodes = {}
        with Recorder(box) as record:
            for left, text in zip(range(len(TEXTS), 0, -1), TEXTS, strict=True):
                if left == request.param:
                    index_all(database)
                nodes[record.chat(user(text), reply="").node_id] = fold(text)
        patch.undo()
        if not request.param:
            index_all(database)
        assert unshingled(database) == request.param
        yield database, nodes


@settings(max_examples=40)
@example("\uffff")
@given(
    query=st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)
    | st.builds(
        lambda text, at, size: text[at : at + size], st.sampled_from(TEXTS), st.integers(0, 20), st.integers(1, 30)
    )
)
def test_search_agrees_with_reading_everything(corpus, query):
    database, nodes = corpus
    page = search(database, query, limit=200)
    found = page.items + (search(database, query, 200, page.next_cursor).items if page.next_cursor else [])
    assert [hit.id for hit in found] == [node for node, text in reversed(nodes.items()) if fold(query) in text]


def test_an_idle_server_and_an_import_complete_the_index_which_rules_a_phrase_out(box, tmp_path):
    def proposed(database):
        with database.read() as connection:
            return list(chain(*candidates(connection, "red fox ran", last_passage_id(connection))))

    box.start()
    for number in range(30):
        box.chat(user(f"red fox, a fox ran {number}"))
    with closing(Database(box.store)) as database:
        eventually(lambda: not unshingled(database))
        assert proposed(database) == []
    exported = box.cli("export").stdout
    box.env["FORKMIND_DIR"] = str(tmp_path / "imported")
    box.cli("import", stdin=exported)
    with closing(Database(tmp_path / "imported")) as database:
        assert (unshingled(database), proposed(database)) == (0, [])
        assert len(search(database, "a fox ran", limit=50).items) == 30
