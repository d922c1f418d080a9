"""Time on 100,000 nodes against time on 1,000, in-process."""

import itertools
import random
import statistics
import time
from contextlib import closing
from functools import partial

from bench.common import Figure, Prose, sandbox
from forkmind.history.records import AttemptMeta, NewAttempt, new_attempt_id
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.indexing import index_all
from forkmind.store.database import Database
from forkmind.store.packing import CompressedBody
from forkmind.wire.chat import CHAT
from tests.support import assistant, encode, user
from tests.support.upstream import completion

TURNS = 10
SAMPLES = 31


def recordings(turns=TURNS):
    """Endless conversations of that many turns. Only the first ten nodes have their model, tool, state and word."""
    prose, parser, started_us = Prose(), RequestParser(), 1_700_000_000_000_000
    for number in itertools.count():
        if number % turns == 0:
            history, parent = [], None
        rare, answer, started_us = number < TURNS, prose(30), started_us + 1000
        history.append(encode(user(prose(30) + " narwhal" * rare)))
        sent = b'{"model":"%s","messages":[%s]}' % (b"rare" if rare else b"m", b",".join(history))
        request = parser.parse(CHAT, sent, "")
        meta = AttemptMeta(id=new_attempt_id(started_us), started_us=started_us, status=500 if rare else 200)
        body = CompressedBody(encode(completion(answer, [("c", "rare", {})] * rare)))
        key = request.key_under(parent)
        yield NewAttempt(key, key[:12], parent, started_us, request, meta, body)
        history, parent = [*history, encode(assistant(answer))], key[:12]


def grow(box, source, nodes, per_commit=50):
    """Stores that many more of the source's recordings."""
    wanted = itertools.islice(source, nodes)
    with closing(Database(box.store)) as database:
        while batch := list(itertools.islice(wanted, per_commit)):
            with database.write() as connection:
                append(connection, batch)
        index_all(database)  # As an idle recorder does.


def fill(box, nodes, turns=TURNS):
    grow(box, recordings(turns), nodes)


def _queries(project):
    words = Prose().words
    oldest = project.log(model="rare").items[0].id
    return {
        "log": project.log,
        "log, by a rare model": partial(project.log, model="rare"),
        "log, by a rare tool": partial(project.log, tool="rare"),
        "log, by a rare state": partial(project.log, state="error"),
        "log, by time": partial(project.log, until="2023-11-14T22:13:20.5Z"),
        "show HEAD": partial(project.node, "HEAD"),
        "show the oldest, by prefix": partial(project.node, oldest[:9]),
        "search, a common word": partial(project.search, words[0], limit=20),
        "search, a word in the oldest conversation": partial(project.search, "narwhal", limit=20),
        "search, an absent word with a rare trigram": partial(project.search, "xylophone", limit=20),
        "search, two common characters*": partial(project.search, "te", limit=20),
        "search, two absent characters*": partial(project.search, "zq", limit=20),
    }


def _seconds(query):
    started = time.perf_counter()
    query()
    return time.perf_counter() - started


def _absent_texts():
    """Drawn at random, because the time depends on how common a text's trigrams are."""
    prose, chance = Prose(seed=1), random.Random(1)
    return {
        "search, absent words of 4 to 12 letters": partial(prose.new_word, 4, 12),
        "search, absent phrases of 2 to 6 words": lambda: prose(chance.randint(2, 6)),
        "search, absent phrases of 6 of the 8 commonest": lambda: " ".join(chance.sample(prose.words[:8], 6)),
    }


def compare(small, large):
    """Each query's name, and its median seconds on either project. A name ending in * has no target."""
    few, many = _queries(small), _queries(large)
    pairs = {name: [(few[name], many[name])] * SAMPLES for name in few}
    for name, draw in _absent_texts().items():
        # Both are asked, so that neither is timed with a colder cache.
        absent = (text for text in iter(draw, None) if not (small.search(text).items + large.search(text).items))
        texts = itertools.islice(absent, SAMPLES)
        pairs[name] = [[partial(project.search, text, limit=20) for project in (small, large)] for text in texts]
    for name, queries in pairs.items():
        seconds = [list(map(_seconds, pair)) for pair in queries]
        yield name, *map(statistics.median, zip(*seconds, strict=True))


def measure():
    with sandbox() as small, sandbox() as large:
        fill(small, 1_000)
        fill(large, 100_000)
        for name, short, long in compare(small.open(), large.open()):
            target = None if name.endswith("*") else 3
            yield Figure(name.rstrip("*"), long / short, f"{long * 1000:.2f} ms against {short * 1000:.2f}", target)
