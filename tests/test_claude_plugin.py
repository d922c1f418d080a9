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


def unknown_in(text):
    """The tools, commands and flags that a text names and that do not exist."""
    missing = set(re.findall(r"forkmind_\w+", text)) - set(TOOLS)
    for line in re.findall(r"`forkmind ([^`]+)`", text):
        command, words = typer.main.get_command(create_app()), line.partition(" -- ")[0].split()
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            if (command := command.commands.get(words.pop(0))) is None:
                break
        flags = {flag for one in command.params for flag in one.opts} if command else set()
        if command is None or {word for word in words if word.startswith("-")} - flags:
            missing.add(line)
    return missing


def test_the_check_finds_what_does_not_exist():
    assert len(unknown_in("forkmind_nope `forkmind context nope` `forkmind log --nope` `forkmind log --run x`")) == 3


@pytest.mark.parametrize("name", TEXTS)
def test_every_command_tool_and_agent_that_a_text_names_exists(name):
    assert unknown_in(TEXTS[name]) == set() and "forkmind_" in TEXTS[name]
    head = yaml.safe_load(TEXTS[name].split("---\n")[1])
    assert head["description"] and head.get("name", "forkmind") in name
    assert "skills" not in head or f"plugin/skills/{head['skills']}/SKILL.md" in TEXTS
    assert all(f"plugin/agents/{agent}.md" in TEXTS for agent in re.findall(r"`(forkmind-\w+)` agent", TEXTS[name]))


def test_every_manifest_starts_this_projects_own_command():
    def read(path):
        return json.loads((ROOT / path).read_text())

    [listed], server = read(".claude-plugin/marketplace.json")["plugins"], read("server.json")
    plugin = read(f"{listed['source']}/.claude-plugin/plugin.json")
    assert (plugin["name"], plugin["version"], server["version"]) == (listed["name"], __version__, __version__)
    function = yaml.safe_load((ROOT / "smithery.yaml").read_text())["startCommand"]["commandFunction"]
    smithery = subprocess.check_output([need("Node.js", "node"), "-p", f"JSON.stringify(({function})({{}}))"], env={})
    starts = [read("plugin/.mcp.json")["mcpServers"]["forkmind"], *server["_meta"].values(), json.loads(smithery)]
    assert [(one["command"], one["args"]) for one in starts] == [("forkmind", ["mcp"])] * 3
    assert "packages" not in server and len(server["description"]) <= 100


def test_no_command_and_skill_share_a_name():
    """Claude Code would run the skill for `/NAME`, and show the model only the command."""
    skills = {path.parent.name for path in ROOT.glob("plugin/skills/*/SKILL.md")}
    assert not skills & {path.stem for path in ROOT.glob("plugin/commands/*.md")}
    text = TEXTS["plugin/skills/forkmind/SKILL.md"]
    assert "$ARGUMENTS" in text and re.findall(r"\*\*(\w+)\.\*\*", text) == ["start", "branch", "test", "mcp"]
