"""The Claude Code plugin and the MCP manifests name only what exists."""

import json
import re
import subprocess

import pytest
import typer
import yaml

from forkmind import __version__
from forkmind.cli.app import create_app
from forkmind.mcp.server import TOOLS
from tests.support import ROOT, need

TEXTS = {str(path.relative_to(ROOT)): path.read_text() for path in sorted((ROOT / "plugin").rglob("*.md"))}


def exists(command_line):
    """Whether the words after `forkmind` name a command, and only flags that it has."""
    command = typer.main.get_command(create_app())
    words = command_line.partition(" -- ")[0].split()
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command = command.commands.get(words.pop(0))
        if command is None:
            return False
    known_flags = {flag for parameter in command.params for flag in parameter.opts}
    return all(word in known_flags for word in words if word.startswith("-"))


def unknown_in(text):
    """The tools and command lines that a text names and that do not exist."""
    tools = set(re.findall(r"forkmind_\w+", text)) - set(TOOLS)
    command_lines = {line for line in re.findall(r"`forkmind ([^`]+)`", text) if not exists(line)}
    return tools | command_lines


def test_the_check_finds_what_does_not_exist():
    assert len(unknown_in("forkmind_nope `forkmind context nope` `forkmind log --nope` `forkmind log --run x`")) == 3


@pytest.mark.parametrize("name", TEXTS)
def test_every_command_tool_and_agent_that_a_text_names_exists(name):
    text = TEXTS[name]
    assert unknown_in(text) == set()
    assert "forkmind_" in text
    front_matter = yaml.safe_load(text.split("---\n")[1])
    assert front_matter["description"]
    assert front_matter.get("name", "forkmind") in name
    if "skills" in front_matter:
        assert f"plugin/skills/{front_matter['skills']}/SKILL.md" in TEXTS
    for agent in re.findall(r"`(forkmind-\w+)` agent", text):
        assert f"plugin/agents/{agent}.md" in TEXTS


def test_every_manifest_starts_this_projects_own_command():
    def read(path):
        return json.loads((ROOT / path).read_text())

    [listed] = read(".claude-plugin/marketplace.json")["plugins"]
    server = read("server.json")
    plugin = read(f"{listed['source']}/.claude-plugin/plugin.json")
    assert plugin["name"] == listed["name"]
    assert plugin["version"] == __version__
    assert server["version"] == __version__
    function = yaml.safe_load((ROOT / "smithery.yaml").read_text())["startCommand"]["commandFunction"]
    smithery = subprocess.check_output([need("Node.js", "node"), "-p", f"JSON.stringify(({function})({{}}))"], env={})
    starts = [read("plugin/.mcp.json")["mcpServers"]["forkmind"], *server["_meta"].values(), json.loads(smithery)]
    assert [start["command"] for start in starts] == ["forkmind"] * 3
    assert [start["args"] for start in starts] == [["mcp"]] * 3
    assert "packages" not in server
    assert len(server["description"]) <= 100


def test_no_command_and_skill_share_a_name():
    """Claude Code would run the skill for `/NAME`, and show the model only the command."""
    skills = {path.parent.name for path in ROOT.glob("plugin/skills/*/SKILL.md")}
    assert not skills & {path.stem for path in ROOT.glob("plugin/commands/*.md")}
    text = TEXTS["plugin/skills/forkmind/SKILL.md"]
    assert "$ARGUMENTS" in text
    assert re.findall(r"\*\*(\w+)\.\*\*", text) == ["start", "branch", "test", "mcp"]
