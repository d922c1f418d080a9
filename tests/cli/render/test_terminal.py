"""What every command's output has in common: recorded text stays text, and `--json` gives JSON."""

import re

from tests.support import user
from tests.support.recording import Recorder


def test_recorded_text_stays_text(box):
    hostile = "needle \x1b]0;title\x07 \x9b31m [red]x[/nope] :smile: \u202e \ud83d"
    with Recorder(box) as record:
        record.chat(user(hostile), reply=hostile, calls=[(hostile, hostile, {hostile: hostile})], model=hostile)
    box.cli("run", "true", hostile[:-2])  # An argument cannot hold the lone surrogate.
    for command in (["log"], ["show"], ["search", "needle"], ["stats"], ["runs"], ["show", "--json"]):
        output = box.cli(*command).out
        assert "[red]x[/nope] :smile:" in output, command
        assert not re.search("[\x1b\x07\x9b\u202e]", output), command
    assert box.json("show")["turn"]["text"] == hostile


def test_every_report_has_json(box):
    assert box.json("init") == {"path": str(box.store), "created": True}
    with Recorder(box, "run1") as record:
        node_id = record.chat(user("needle")).node_id

    tag = {"name": "good", "nodeId": node_id}
    assert box.json("tag", "good") == tag
    assert box.json("tag")["items"][0] == tag
    assert box.json("log")["items"][0]["id"] == node_id
    assert box.json("search", "EEDL")["items"][0]["id"] == node_id
    assert box.json("runs")["items"][0]["totals"] == box.json("stats")["totals"]
    assert box.json("verify")["ok"]
    assert box.json("doctor")["ok"]
    assert box.json("export", "out")["nodes"] == 1
    assert box.json("import", "out")["nodes"] == 0
