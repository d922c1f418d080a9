"""Bytes on disk, search index included, per byte of the conversation's text."""

from bench.common import Figure, Prose, sandbox
from tests.support import assistant, encode, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import completion


def _ratios(changing_prompt):
    """Bytes on disk per byte of text, after 300 turns of one conversation and after 3,000."""
    prose = Prose()
    history = []
    text_bytes = 0
    with sandbox() as box:
        box.cli("init")
        empty_bytes = (box.store / "history.db").stat().st_size
        for turns in (300, 3000):
            with Recorder(box) as recorder:
                while len(history) < 2 * turns:
                    question = prose(140)
                    answer = prose(140)
                    minute = len(history) if changing_prompt else 0
                    prompt = encode(system(f"It is minute {minute}."))
                    history.append(encode(user(question)))
                    body = b'{"model":"m","messages":[%s]}' % b",".join([prompt, *history])
                    attempt = recorder.call(CHAT, body, completion(answer))
                    assert attempt.parent_id or len(history) == 1
                    history.append(encode(assistant(answer)))
                    text_bytes += len(question) + len(answer)
            disk_bytes = sum(path.stat().st_size for path in box.store.glob("history.db*"))
            yield (disk_bytes - empty_bytes) / text_bytes


def measure():
    for name, changing in (("fixed system prompt", False), ("changing system prompt", True)):
        short, long = _ratios(changing)
        yield Figure(f"{name}, 300 turns", short, at_most=4)
        yield Figure(f"{name}, 3,000 turns against 300", long / short, f"{long:.2f} per byte", at_most=1.1)
