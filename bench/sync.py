"""The bytes that push and pull move, and their memory as a run's files grow to four times the limit on a request."""

import random
import subprocess

from bench.common import Figure, Prose, sandbox, scaled
from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.run_data import recording_files
from tests.support.sandbox import COMMAND

STEPS = 100
SOURCE_FILES = 200
LARGE_FILE_BYTES = 4 << 20
LARGE_FILES = 64


def record(box, run, *, differs_from_step=STEPS, large_files=0):
    """Every run has the same prose up to a step, and the same files but for one."""
    same, own = Prose(seed=1), Prose(seed=run)
    messages = [system(same(1500))]
    with Recorder(box, run, count_steps=True) as recorder:
        for step in range(STEPS):
            prose = same if step < differs_from_step else own
            messages.append(user(prose(300)))
            reply = prose(60)
            recorder.chat(*messages, reply=reply)
            messages.append(assistant(reply))
    with recording_files(box, run) as folder:
        prose = Prose(seed=2)
        for number in range(SOURCE_FILES):
            (folder / f"source{number}.txt").write_text(prose(800))
        for number in range(large_files):
            (folder / f"large{number}").write_bytes(random.Random(f"{run}{number}").randbytes(LARGE_FILE_BYTES))


def peak_mb(box, *words):
    """The most memory that a command took, as GNU time reports it."""
    command = ["/usr/bin/time", "-f", "%M", COMMAND, *words]
    done = subprocess.run(command, cwd=box.dir, env=box.env, capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) / 1000


def measure():
    with sandbox() as server, sandbox() as sender, sandbox() as receiver:
        sender.env["FORKMIND_PROXY"] = receiver.env["FORKMIND_PROXY"] = server.start(installed=True).url
        record(sender, "first")
        record(sender, "second", differs_from_step=STEPS * 9 // 10)
        for verb, move in (("push", sender.open().push), ("pull", receiver.open().pull)):
            moves = [move(run) for run in ("first", "second", "second")]
            first, second, again = [moved.bytes_sent + moved.bytes_received for moved in moves]
            detail = f"{second:,} against {first:,} bytes"
            yield Figure(f"{verb}: a similar run against the first", second / first, detail, at_most=0.15)
            yield Figure(f"{verb}: the same run again", again / first, f"{again:,} bytes", at_most=0.02)

        record(sender, "small", large_files=scaled(LARGE_FILES // 4))
        record(sender, "large", large_files=scaled(LARGE_FILES))
        for box, words in ((sender, ["push", "--yes"]), (receiver, ["pull"])):
            small, large = [peak_mb(box, *words, run) for run in ("small", "large")]
            detail = f"{large:.0f} against {small:.0f} MB"
            yield Figure(f"{words[0]}: memory for 4 times the files", large / small, detail, at_most=1.5)
        server.stop()
