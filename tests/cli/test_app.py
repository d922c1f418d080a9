"""The `forkmind` command as a whole: help, version, completion, synonyms and exit codes."""

import json
import re
import subprocess
import sys

import pytest
import typer

import forkmind
from forkmind.cli.app import create_app
from tests.support import user
from tests.support.recording import Recorder


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        (["show", "abc"], "forkmind log"),
        (["log", "--since", "yesterday"], "2h, 7d"),
        (["log", "--run", "nope"], "forkmind runs"),
        (["import", "missing.jsonl"], "missing.jsonl"),
        (["import", "."], "no node files"),
        (["run", "--provider", "grok", "true"], "groq"),
        (["run", "--name", "last", "true"], "cannot name a run"),
        (["start", "--port", "70000"], "65535"),
        (["tag", "--delete"], "name"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(box, command, remedy):
    assert remedy in box.cli(*command, code=2).err


def test_version(box):
    assert box.cli("--version").out == f"forkmind {forkmind.__version__}\n"


def test_completion(box):
    box.env |= {"_FORKMIND_COMPLETE": "complete_bash", "COMP_WORDS": "forkmind se", "COMP_CWORD": "1"}
    assert box.cli().out.split() == ["search", "session"]


def test_help_loads_no_heavy_library(box):
    program = "import json, sys, forkmind.cli.app as a; a.create_app(); print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", program], env=box.env))
    assert not {"sqlalchemy", "aiohttp", "fastapi", "genai_prices"} & set(loaded)


@pytest.mark.parametrize("synonyms", [{"ls", "list"}, {"rm", "remove"}])
def test_a_group_that_takes_one_of_two_synonyms_takes_both(synonyms):
    commands = typer.main.get_command(create_app()).commands.values()
    groups = [command for command in commands if hasattr(command, "commands")]
    groups_with_either = [group for group in groups if synonyms & set(group.commands)]
    assert groups_with_either
    for group in groups_with_either:
        assert synonyms <= set(group.commands), group.name


@pytest.mark.parametrize("command", [[], ["prune"], ["context"], ["context", "replicas", "ls"]])
def test_help_shows_no_value_after_a_switch(box, command):
    help_text = box.cli(*command, "--help").out
    assert "--help" in help_text
    assert "<bool>" not in help_text


def test_help_names_the_value_of_an_option(box):
    assert re.search(r"--run +RUN +One run", box.cli("prune", "--help").out)


@pytest.mark.parametrize("command", [["log"], ["show", "HEAD", "--json"]])
def test_log_and_show_load_only_what_they_use(box, command):
    with Recorder(box) as recorder:
        recorder.chat(user("hello"))
    box.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = set(re.findall(r"\| +(\S+)$", box.cli(*command, installed=True).err, re.MULTILINE))
    assert "forkmind.cli.commands.reading" in loaded
    assert not {"pydantic", "alembic", "aiohttp", "fastapi", "genai_prices", "forkmind.cli.commands.catalog"} & loaded


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_log_and_show_print_the_same_with_and_without_the_parser(box, flags):
    with Recorder(box) as recorder:
        recorder.chat(user("hello"))
    assert box.cli("log", *flags).out == box.cli("log", "--limit", 50, *flags).out
    assert box.cli("show", *flags).out == box.cli("show", *flags, "--", "HEAD").out
