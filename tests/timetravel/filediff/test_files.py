"""What is said of a changed file that has no ordinary diff, and how many files come at once."""

import pytest

from forkmind.errors import InputError
from tests.support.sandbox import Sandbox, refusing_port

PREPARE = """
echo same > mode; echo text > linked; printf 'a\\r\\n' > line-ends; printf 'caf\\351\\n' > latin; echo text > folded
echo same > touched
"""
CHANGE = """
chmod 755 mode; ln -sf mode linked; echo a > line-ends; printf 'caf\\350\\n' > latin; rm folded; mkdir folded
touch touched empty "$(printf 'caf\\351')"; printf '\\0' > binary; echo KEY=1 > .env
seq 1000000 1200000 > large; seq 50001 > many-lines; seq 10000 > long
mkdir z; cd z; touch $(seq 100 159)
"""


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """A project whose run `change` made all of those changes."""
    with refusing_port() as port, Sandbox(tmp_path_factory.mktemp("files"), f"http://127.0.0.1:{port}") as box:
        box.cli("run", "--name", "prepare", "--workspace", ".", "--", "sh", "-ec", "umask 022" + PREPARE)
        box.cli("run", "--name", "change", "--workspace", ".", "--", "sh", "-ec", CHANGE)
        yield box


def file_named(box, path, **options):
    [file] = [file for file in box.open().files("change", **options).items if file.path == path]
    return file


@pytest.mark.parametrize(
    ("path", "op", "patch", "notes"),
    [
        ("mode", "changed", None, ["Its mode went from 644 to 755."]),
        ("linked", "changed", "@@ -1,1 +1,1 @@\n-text\n+mode\n", ["It was a file, and is a link."]),
        ("line-ends", "changed", "@@ -1,1 +1,1 @@\n-a\r\n+a\n", ["Only its line ends differ."]),
        ("latin", "changed", "@@ -1,1 +1,1 @@\n-caf\\xe9\n+caf\\xe8\n", []),
        ("folded", "removed", "@@ -1,1 +0,0 @@\n-text\n", []),
        ("caf\\xe9", "added", None, ["It is empty."]),
        ("binary", "added", None, ["It is binary."]),
        ("large", "added", None, ["It is over 1 MiB, so its text is not compared."]),
        ("many-lines", "added", None, ["It has over 50,000 lines, so its text is not compared."]),
    ],
)
def test_each_kind_of_change_is_described(changed, path, op, patch, notes):
    file = file_named(changed, path)

    assert file.op == op
    assert file.patch == patch
    assert file.notes == notes


def test_a_touched_file_a_folder_and_a_secret_file_are_not_listed(changed):
    paths = {file.path for file in changed.open().files("change", limit=1000).items}
    assert paths.isdisjoint({"touched", "z", ".env"})


def test_a_long_diff_is_cut_unless_all_of_it_is_asked_for(changed):
    short = file_named(changed, "long")

    assert len(short.patch) == 20_000
    assert "is cut" in short.notes[0]
    assert file_named(changed, "long", patches="full").patch.endswith("+10000\n")
    assert file_named(changed, "long", patches="none").patch is None


def test_files_come_in_pages(changed):
    project = changed.open()
    first = project.diff("prepare", "change").files
    rest = project.files("prepare", against="change", cursor=first.next_cursor)

    assert first.total == 71
    assert len({file.path for file in first.items + rest.items}) == 71
    assert rest.next_cursor is None


@pytest.mark.parametrize("command", [("show", "change"), ("diff", "prepare", "change")])
def test_a_command_lists_every_file_only_when_asked(changed, command):
    assert "… and 21 more; add --full" in changed.cli(*command).out
    assert "+ z/159" in changed.cli(*command, "--full").out


def test_an_unknown_amount_of_diff_is_refused(changed):
    with pytest.raises(InputError, match="none, short or full"):
        changed.open().files("change", patches=True)
