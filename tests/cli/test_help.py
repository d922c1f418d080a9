"""`forkmind --help` and `forkmind help`."""

import pytest
import typer

from forkmind.cli.app import create_app


@pytest.fixture(scope="module")
def main_command():
    return typer.main.get_command(create_app())


def test_the_overview_fits_one_screen(box):
    lines = box.cli("--help").out.splitlines()
    assert len(lines) < 24  # The next prompt needs a line too.
    assert max(map(len, lines)) <= 80


def test_the_overview_names_every_command_and_option(box, main_command):
    words = box.cli("-h").out.split()
    options = [parameter.opts[0] for parameter in main_command.params]
    assert [name for name in (*main_command.commands, *options) if name not in words] == []


def test_no_command_shows_the_overview(box):
    assert box.cli(code=2).out.strip() == box.cli("--help").out.strip()


def test_help_says_what_each_command_does(box, main_command):
    shown = " ".join(box.cli("help").out.split())
    unlisted = [name for name, command in main_command.commands.items() if f"{name} {command.help}" not in shown]
    assert unlisted == ["help"]


@pytest.mark.parametrize("words", [["prune"], ["token"], ["token", "create"]])
def test_help_with_a_command_is_its_own_help(box, words):
    assert box.cli("help", *words).out == box.cli(*words, "--help").out


@pytest.mark.parametrize("words", [["nope"], ["token", "nope"], ["run", "true"]])
def test_help_refuses_words_that_name_no_command(box, words):
    assert "There is no command" in box.cli("help", *words, code=2).err
