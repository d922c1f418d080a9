import json
import re
import subprocess
import sys

import pytest
import typer

import forkmind
from forkmind.cli.app import create_app
from tests.support import assistant, cases, system, user
from tests.support.recording import Recorder


def test_log_draws_chains_straight_and_branches_indented(box):
    with Recorder(box) as record:
        opening = [user("a"), assistant("OK")]
        made = [record.chat(user("a")), record.chat(*opening, user("b"))]
        made.append(record.chat(*opening, user("b"), assistant("OK"), user("c"), reply="", calls=[("1", "look", {})]))
        made.append(record.chat(*opening, user("d"), reply="too busy", status=429))
    drawn = re.sub(r"(\w{12})  .*", r"\1", box.cli("log").out)
    assert drawn.splitlines() == [
        f"● {made[0].node_id}",
        "│ > a",
        "│ < OK",
        f"├─● {made[1].node_id}",
        "│ │ > b",
        "│ │ < OK",
        f"│ ● {made[2].node_id}",
        "│   > c",
        "│   < calls look",
        f"└─✗ {made[3].node_id}",
        "    > d",
        "    < too busy",
    ]
    partial = box.cli("log", "--tool", "look").out
    assert partial.startswith(f"┆ continues {made[1].node_id}") and made[3].node_id not in partial
    assert "--cursor" in box.cli("log", "-n", 1).err


@pytest.mark.parametrize("name", ["anthropic-thinking", "openai-responses", "langgraph-chat"])
def test_show_reads_as_a_conversation(box, name):
    with Recorder(box) as record:
        for call in cases("clients")[name]["calls"][:2]:
            record.call(call["path"], call["request"], call["body"].encode())
    shown = box.cli("show").out
    assert re.search(
        r"user \[\d\]\n  Weather in Zürich.*call \w+: get_weather\(.*result of \w+: .*\nreply\n", shown, re.S
    )


def test_long_earlier_messages_are_shortened_unless_asked(box):
    with Recorder(box) as record:
        record.chat(system("x" * 3000 + "END"), user("y" * 3000 + "LAST"))
    short = box.cli("show").out
    assert "END" not in short and "--full" in short and "LAST" in short and "END" in box.cli("show", "--full").out


def test_recorded_text_stays_text(box):
    hostile = "needle \x1b]0;title\x07 \x9b31m [red]x[/nope] :smile: \u202e \ud83d"
    with Recorder(box) as record:
        record.chat(user(hostile), reply=hostile, calls=[(hostile, hostile, {hostile: hostile})], model=hostile)
    box.cli("run", "true", hostile[:-2])
    for command in (["log"], ["show"], ["search", "needle"], ["stats"], ["runs"], ["show", "--json"]):
        out = box.cli(*command).out
        assert "[red]x[/nope] :smile:" in out and not re.search("[\x1b\x07\x9b\u202e]", out), command
    assert box.json("show")["turn"]["text"] == hostile


def test_every_report_has_json(box):
    assert box.json("init") == {"path": str(box.store), "created": True}
    with Recorder(box, "run1") as record:
        made = record.chat(user("needle")).node_id
    assert box.json("tag", "good") == box.json("tag")["items"][0] == {"name": "good", "nodeId": made}
    assert box.json("log")["items"][0]["id"] == box.json("search", "EEDL")["items"][0]["id"] == made
    assert box.json("runs")["items"][0]["totals"] == box.json("stats")["totals"]
    assert box.json("verify")["ok"] and box.json("doctor")["ok"]
    assert (box.json("export", "out")["nodes"], box.json("import", "out")["nodes"]) == (1, 0)


@pytest.mark.parametrize(
    ("command", "said"),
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
def test_bad_input_exits_2_with_a_remedy(box, command, said):
    assert said in box.cli(*command, code=2).err


def test_settings_and_their_order(box):
    del box.env["FORKMIND_PORT"]
    assert (box.settings().host, box.settings().port) == ("127.0.0.1", 4500)
    box.configure_user('port = 1\nhost = "localhost"')
    box.configure_project("")
    (box.store / "config.toml").write_bytes("port = 2\r\nmiror_json = true\r\n".encode("utf-16"))
    assert (box.settings().host, box.settings().port) == ("localhost", 2)
    assert "Did you mean `mirror_json`" in box.settings().warnings[0]
    box.configure_project('host = "0.0.0.0"')
    assert box.settings().host == "localhost" and "--host" in box.settings().warnings[0]
    box.env["FORKMIND_PORT"] = "3"
    assert box.settings().port == 3
    box.configure_project('mirror_json = "yes"')
    assert re.search(r"config.toml.*mirror_json", box.cli("log", code=2).err)


def test_the_store_is_found_from_below_and_init_makes_a_nearer_one(box):
    del box.env["FORKMIND_DIR"]
    box.cli("init")
    box.dir = box.dir / "inner"
    box.dir.mkdir()
    assert box.settings().store_dir == box.store
    assert box.json("init")["path"] == str(box.dir / ".forkmind")


def test_version_and_completion(box):
    assert box.cli("--version").out == f"forkmind {forkmind.__version__}\n"
    box.env |= {"_FORKMIND_COMPLETE": "complete_bash", "COMP_WORDS": "forkmind se", "COMP_CWORD": "1"}
    assert box.cli().out.split() == ["search", "session"]


def test_help_loads_no_heavy_library(box):
    program = "import json, sys, forkmind.cli.app as a; a.create_app(); print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", program], env=box.env))
    assert not {"sqlalchemy", "aiohttp", "fastapi", "genai_prices"} & set(loaded)


def test_every_group_takes_both_words_for_listing_and_for_removing():
    groups = [one for one in typer.main.get_command(create_app()).commands.values() if hasattr(one, "commands")]
    for synonyms in ({"ls", "list"}, {"rm", "remove"}):
        assert {len(synonyms & set(group.commands)) for group in groups} - {0} == {2}


@pytest.mark.parametrize("command", [[], ["prune"], ["context"], ["context", "replicas", "ls"]])
def test_help_shows_no_value_after_a_switch(box, command):
    said = box.cli(*command, "--help").out
    assert "--help" in said and "<bool>" not in said
    assert command != ["prune"] or re.search(r"--run +RUN +One run", said)
