"""The command lines that start a program on Windows. The smoke test in `.ci` runs one there."""

import pytest

from forkmind.capture.launch.windows import command_line
from forkmind.errors import InputError


@pytest.fixture
def shim(tmp_path):
    path = tmp_path / "my programs/claude.cmd"
    path.parent.mkdir()
    path.touch(mode=0o755)
    return path


@pytest.mark.parametrize(
    ("argument", "written"),
    [
        ("--print", "--print"),
        ("", '""'),
        ("a&b", '"a&b"'),
        ('model="a"', '"model=""a"""'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
        ("a\\b\\", '"a\\b\\\\"'),
        ('a\\"b', '"a\\\\""b"'),
    ],
)
def test_a_batch_file_on_the_programs_path_gets_quoted_arguments(shim, tmp_path, argument, written):
    line = command_line([shim.name, argument], {"PATH": str(shim.parent)}, tmp_path)
    assert line == f'cmd.exe /d /e:on /v:off /s /c ""{shim}" {written}"'


def test_a_relative_path_starts_at_the_programs_folder(shim, tmp_path):
    assert f'"{shim}"' in command_line(["my programs/claude.cmd"], {"PATH": ""}, tmp_path)


def test_a_line_break_is_refused_rather_than_cut_off(shim, tmp_path):
    with pytest.raises(InputError, match="line break"):
        command_line([str(shim), "one\ntwo"], {}, tmp_path)


def test_any_other_program_is_started_without_a_shell(tmp_path):
    assert command_line(["agent.exe", "a&b", "c d"], {"PATH": ""}, tmp_path) == 'agent.exe a&b "c d"'
