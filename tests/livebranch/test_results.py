"""A fan-out's results: their figures, and that they stay whole for a reader."""

from types import SimpleNamespace

import pytest

from forkmind.livebranch import workspaces
from forkmind.livebranch.results import _copy_paths, _total_cost
from tests.livebranch.conftest import IMPORTS


@pytest.mark.parametrize(("state", "total"), [("complete", None), ("incomplete", None), ("error", 0.5)])
def test_an_answer_without_a_price_makes_an_agents_cost_unknown(state, total):
    attempts = [SimpleNamespace(state="complete", cost=0.5), SimpleNamespace(state=state, cost=None)]
    assert _total_cost(attempts) == total


def test_saving_again_does_not_write_into_a_log_that_is_being_read(place):
    program = """
me = live.branch({'a': None})
if me.name:
    print('all of it')
else:
    with me.wait()['a'].log.open() as log:
        os.utime(log.fileno(), (0, 0))
        me.wait()
        print(os.fstat(log.fileno()).st_mtime, log.read(), end='')
"""
    assert place.python(IMPORTS + program).out == "0.0 all of it\n"


def save(files, source, target):
    for path, text in files.items():
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_text(text)
    _copy_paths(dict.fromkeys(files, source), target)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_saved_files_stay_while_they_are_saved_again(tmp_path, monkeypatch):
    files = {"a": "A", "deep/b": "B"}
    target = tmp_path / "saved"
    save(files, tmp_path / "work", target)
    seen = []
    copy_entry = workspaces.copy_entry

    def look_and_copy(*paths):
        seen.append(files_in(target))
        copy_entry(*paths)

    monkeypatch.setattr(workspaces, "copy_entry", look_and_copy)
    save(files, tmp_path / "work", target)
    assert seen == [files, files]


@pytest.mark.parametrize("later", [{}, {"a": "new"}, {"a/now": "a folder", "deep": "a file"}, {"deep/c": "C"}])
def test_saving_again_leaves_only_the_later_files(tmp_path, later):
    target = tmp_path / "results/saved"
    save({"a": "A", "deep/b": "B"}, tmp_path / "before", target)
    save(later, tmp_path / "after", target)
    assert files_in(target.parent) == {f"saved/{path}": text for path, text in later.items()}


def test_the_markdown_summary_cannot_steer_a_terminal(place):
    place.python(IMPORTS + r"live.branch({'a': '\x1b[2J \x9b \u202e'})")
    [summary] = place.store.glob("results/*/summary.md")
    assert r"\\x1b\[2J \\x9b \\u202e" in summary.read_text()
