"""What all commands' flags have in common: their names, and how a bad value is refused."""

import pytest
import typer

from forkmind.cli.app import create_app
from forkmind.cli.helptext import value_name


def commands_in(group):
    for command in group.commands.values():
        if hasattr(command, "commands"):
            yield from commands_in(command)
        else:
            yield command


@pytest.fixture(scope="module")
def commands():
    return list(commands_in(typer.main.get_command(create_app())))


@pytest.mark.parametrize(
    "spelling",
    [
        "--yes -y",
        "--dry-run",
        "--json",
        "--key -k KEY",
        "--upstream -u URL",
        "--run RUN",
        "--check CMD",
        "--jobs N",
        "--max-calls N",
        "--max-cost DOLLARS",
        "--timeout SECONDS",
    ],
)
def test_a_flag_is_spelled_alike_in_every_command(commands, spelling):
    flag = spelling.split()[0]
    options = [option for command in commands for option in command.params if flag in option.opts]
    assert {" ".join([*option.opts, value_name(option)]).strip() for option in options} == {spelling}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("test --jobs 0", "--jobs takes a whole number of at least 1 and at most 256, not '0'."),
        ("log -n 1.5", "--limit takes a whole number, not '1.5'."),
        ("blame --max-cost $2", "--max-cost takes a number of at least 0, not '$2'."),
        ("export --format csv", "--format takes one of nodes, jsonl, packed, not 'csv'."),
        ("test --timeout 0", "takes a number above 0 and at most 86,400, not 0.0. See --timeout."),
        ("blame --max-calls 100001", "of at least 0 and at most 100,000, not 100001. See --max-calls."),
        ("blame --judge=", "cannot be empty. See --judge."),
        ("blame --contains=", "cannot have an empty text. See --contains."),
        ("offload check --tolerance 1", "takes a number above 0 and below 1, not 1.0. See --tolerance."),
    ],
)
def test_a_bad_value_is_refused_in_plain_words(box, command, message):
    assert message in box.cli(*command.split(), code=2).err
