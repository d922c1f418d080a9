"""Snapshots of a git work tree with 15,000 files, against `git status` and `tar | zstd`."""

import asyncio
import random
import shutil
import statistics
import subprocess
import time
from contextlib import closing

from bench.common import Figure, Prose, Skipped, median_ratio, sandbox
from forkmind.capture.workspace.snapshots import Snapshots
from forkmind.capture.workspace.steps import StepTimes
from forkmind.history.files.opening import open_database
from tests.support.workspaces import begin_step, git, stored_run

FILES = 15_000
STEPS = 100


def _make_files(folder):
    """Ten files to a folder, of 13 KB on average. Most are much smaller, as in a source tree."""
    prose = Prose()
    lines = [f"    {prose(8)}\n" for _ in range(100_000)]
    chance = random.Random(7)
    paths = [folder / f"package{index // 300}/part{index // 10}/module{index}.py" for index in range(FILES)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        line_count = 1 + int(chance.lognormvariate(4.7, 1.2))
        path.write_text("".join(chance.choices(lines, k=line_count)))
    return paths


def _seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _archive(box):
    command = 'tar --exclude=.git --exclude=.forkmind -cf - . | zstd -qf -o "$HOME/archive.tar.zst"'
    subprocess.run(command, shell=True, cwd=box.dir, env=box.env, check=True)


def _new_snapshots(box, database):
    return Snapshots(box.settings(), database, stored_run(database), box.dir)


def _times(name, ours, theirs, at_most):
    detail = f"{statistics.median(ours) * 1000:.0f} ms against {statistics.median(theirs) * 1000:.0f} ms"
    return Figure(name, median_ratio(ours, theirs), detail, at_most=at_most)


def _first_snapshot(box):
    snapshots = []
    archives = []
    for _ in range(5):
        shutil.rmtree(box.store, ignore_errors=True)
        with closing(open_database(box.settings(), to_record=True)) as database:
            snapshots.append(_seconds(_new_snapshots(box, database).take_start))
        archives.append(_seconds(_archive, box))
    return _times("first snapshot against tar | zstd", snapshots, archives, 1.5)


def _unchanged(box, database):
    starts = []
    steps = []
    statuses = []
    rounds = 9
    bytes_before = database.engine.data_bytes()
    for _ in range(rounds):
        snapshots = _new_snapshots(box, database)
        starts.append(_seconds(snapshots.take_start))
        statuses.append(_seconds(git, box, "status"))
        steps.append(_seconds(snapshots.take_changes, StepTimes(lambda: None)))
    yield _times("unchanged, after a step, against git status", steps, statuses, 3)
    yield _times("unchanged, at a later run's start", starts, statuses, 3)
    yield Figure("KB that such a run adds", (database.engine.data_bytes() - bytes_before) / rounds / 1000)


def _long_run(box, database, paths):
    """Each step adds a line to one file."""
    snapshots = _new_snapshots(box, database)
    steps = StepTimes(lambda: None)
    bytes_before = database.engine.data_bytes()
    snapshots.take_start()
    changed_bytes = 0
    for step, path in enumerate(random.Random(7).sample(paths, STEPS), start=1):
        asyncio.run(begin_step(steps, step))
        changed_bytes += path.write_text(f"{path.read_text()}# step {step}\n")
        snapshots.take_changes(steps, is_end=step == STEPS)
    added_bytes = database.engine.data_bytes() - bytes_before
    detail = f"{added_bytes / 1000:.0f} KB for {changed_bytes / 1000:.0f} KB"
    return Figure(
        f"{STEPS} steps: bytes added per byte of changed file", added_bytes / changed_bytes, detail, at_most=1
    )


def measure():
    if not all(map(shutil.which, ("git", "tar", "zstd"))):
        yield Skipped("workspace", "It needs git, tar and zstd.")
        return
    with sandbox() as box:
        paths = _make_files(box.dir)
        yield Figure("MB in the workspace", sum(path.stat().st_size for path in paths) / 1e6)
        git(box, "init")
        git(box, "-c", "core.compression=0", "add", ".")
        git(box, "commit", "-m", "Start")
        yield _first_snapshot(box)
        with closing(open_database(box.settings(), to_record=True)) as database:
            yield from _unchanged(box, database)
            yield _long_run(box, database, paths)
