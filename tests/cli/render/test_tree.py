"""How `forkmind log` draws the history."""

import re

from tests.support import assistant, user
from tests.support.recording import Recorder


def test_log_draws_chains_straight_and_branches_indented(box):
    opening = [user("a"), assistant("OK")]
    with Recorder(box) as record:
        root = record.chat(user("a")).node_id
        child = record.chat(*opening, user("b")).node_id
        messages = [*opening, user("b"), assistant("OK"), user("c")]
        grandchild = record.chat(*messages, reply="", calls=[("1", "look", {})]).node_id
        failed_child = record.chat(*opening, user("d"), reply="too busy", status=429).node_id

    without_facts = re.sub(r"(\w{12})  .*", r"\1", box.cli("log").out)
    assert without_facts.splitlines() == [
        f"● {root}",
        "│ > a",
        "│ < OK",
        f"├─● {child}",
        "│ │ > b",
        "│ │ < OK",
        f"│ ● {grandchild}",
        "│   > c",
        "│   < calls look()",
        f"└─✗ {failed_child}",
        "    > d",
        "    < too busy",
    ]

    filtered = box.cli("log", "--tool", "look").out
    assert filtered.startswith(f"┆ continues {child}")
    assert failed_child not in filtered
    assert "--cursor" in box.cli("log", "-n", 1).err
