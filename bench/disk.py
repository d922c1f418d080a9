"""Bytes on disk, search index included, per byte of the conversation's text."""

from contextlib import closing

from bench.common import Figure, Prose, sandbox
from forkmind.history.write.indexing import index_all
from forkmind.store.database import Database
from tests.support import assistant, encode, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import completion


def _ratios(changing_prompt):
    prose, history, said = Prose(), [], 0
    with sandbox() as box:
        box.cli("init")
        empty = (box.store / "history.db").stat().st_size
        for turns in (300, 3000):
            with Recorder(box) as recorder:
                while len(history) < 2 * turns:
                    question, answer = prose(140), prose(140)
                    prompt = encode(system(f"It is minute {len(history) * changing_prompt}."))
                    history.append(encode(user(question)))
                    body = b'{"model":"m","messages":[%s]}' % b",".join([prompt, *history])
                    assert recorder.call(CHAT, body, completion(answer)).parent_id or len(history) == 1
                    history.append(encode(assistant(answer)))
                    said += len(question) + len(answer)
            with closing(Database(box.store)) as database:
                index_all(database)
            yield (sum(path.stat().st_size for path in box.store.glob("history.db*")) - empty) / said


def measure():
    for name, changing in (("fixed system prompt", False), ("changing system prompt", True)):
        short, long = _ratios(changing)
        yield Figure(f"{name}, 300 turns", short, at_most=6)
        yield Figure(f"{name}, 3,000 turns against 300", long / short, f"{long:.2f} per byte", at_most=1.1)
