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
from forkmind.store.database import Database
from forkmind.store.packing import CompressedBody
from forkmind.wire.chat import CHAT
from tests.support import assistant, encode, user
from tests.support.upstream import completion

TURNS = 10
SAMPLES = 31


def endless_attempts(turns=TURNS):
    """Conversations of that many turns. Only the first ten nodes have their model, tool, state and word."""
    prose = Prose()
    parser = RequestParser()
    started_us = 1_700_000_000_000_000
    for number in itertools.count():
        if number % turns == 0:
            history = []
            parent_id = None
        is_rare = number < TURNS
        started_us += 1000
        answer = prose(30)
        question = prose(30)
        if is_rare:
            question += " narwhal"
        history.append(encode(user(question)))
        model = b"rare" if is_rare else b"m"
        request = parser.parse(CHAT, b'{"model":"%s","messages":[%s]}' % (model, b",".join(history)), "")
        calls = [("c", "rare", {})] if is_rare else []
        key = request.key_under(parent_id)
        yield NewAttempt(
            key=key,
            node_id=key[:12],
            parent_id=parent_id,
            created_us=started_us,
            request=request,
            meta=AttemptMeta(id=new_attempt_id(started_us), started_us=started_us, status=500 if is_rare else 200),
            body=CompressedBody(encode(completion(answer, calls))),
        )
        history.append(encode(assistant(answer)))
        parent_id = key[:12]


def grow(box, source, nodes, per_commit=50):
    """Stores that many more of the source's attempts."""
    wanted = itertools.islice(source, nodes)
    with closing(Database(box.store)) as database:
        while batch := list(itertools.islice(wanted, per_commit)):
            with database.write() as connection:
                append(connection, batch)


def fill(box, nodes, turns=TURNS):
    grow(box, endless_attempts(turns), nodes)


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
    """Each query's name, and a function that draws a text for it.

    They are drawn at random, because the time depends on how common a text's trigrams are. Phrases have no
    target, since the passages that hold all the trigrams of common words grow in number with the store.
    """
    prose = Prose(seed=1)
    chance = random.Random(1)
    return {
        "search, absent words of 4 to 12 letters": partial(prose.new_word, 4, 12),
        "search, absent phrases of 2 to 6 words*": lambda: prose(chance.randint(2, 6)),
        "search, absent phrases of 6 of the 8 commonest*": lambda: " ".join(chance.sample(prose.words[:8], 6)),
    }


def _draw_absent(draw, small, large):
    """A text that neither project holds."""
    while True:
        text = draw()
        # Both are asked, so that neither is timed with a colder cache.
        hits = small.search(text).items + large.search(text).items
        if not hits:
            return text


def compare(small, large):
    """Each query's name, and its median seconds on either project. A name ending in * has no target."""
    on_small = _queries(small)
    on_large = _queries(large)
    samples = {name: [(on_small[name], on_large[name])] * SAMPLES for name in on_small}
    for name, draw in _absent_texts().items():
        texts = [_draw_absent(draw, small, large) for _ in range(SAMPLES)]
        samples[name] = [
            (partial(small.search, text, limit=20), partial(large.search, text, limit=20)) for text in texts
        ]
    for name, pairs in samples.items():
        small_seconds = []
        large_seconds = []
        for small_query, large_query in pairs:
            small_seconds.append(_seconds(small_query))
            large_seconds.append(_seconds(large_query))
        yield name, statistics.median(small_seconds), statistics.median(large_seconds)


def measure():
    with sandbox() as small, sandbox() as large:
        fill(small, 1_000)
        fill(large, 100_000)
        for name, short, long in compare(small.open(), large.open()):
            target = None if name.endswith("*") else 3
            detail = f"{long * 1000:.2f} ms against {short * 1000:.2f}"
            yield Figure(name.rstrip("*"), long / short, detail, at_most=target)
