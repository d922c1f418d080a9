"""The support agent's 20 scenarios, as its README pins them and its CI job tests them."""

import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

from tests.support import ROOT, encode
from tests.support.shell import forking_in_shells
from tests.support.upstream import Answer

EXAMPLE = ROOT / "examples/support_agent"


def test_the_ci_job_finds_the_four_scenarios_that_one_model_gets_wrong(box, upstream):
    reply_to = runpy.run_path(str(EXAMPLE / "scripted_model.py"))["reply_to"]

    def answer(seen):
        message = reply_to(seen.json["model"], seen.json["messages"])
        return Answer(chunks=[encode({"choices": [{"message": message, "finish_reason": "stop"}]})])

    upstream.script = answer
    shutil.copytree(EXAMPLE, box.dir, dirs_exist_ok=True)
    box.cli("run", "--name", "base", "--", sys.executable, "scenarios.py")
    box.cli("trajectory", "pin", "--run", "base", "--name", "orders")
    shutil.copy(box.dir / "template.txt", box.dir / "template-pinned.txt")
    shutil.copy(box.dir / "template-friendlier.txt", box.dir / "template.txt")

    workflow = (EXAMPLE / "workflow.yml").read_text()
    script = textwrap.dedent(re.search(r"run: \|\n((?: {10}.*\n)+)", workflow)[1])
    box.env |= dict(re.findall(r"(\w+_MODEL): (\w+)", workflow))
    box.env["GITHUB_STEP_SUMMARY"] = "summary.md"
    with forking_in_shells(box):
        job = subprocess.run(["bash", "-e", "-c", script], cwd=box.dir, env=box.env, capture_output=True, text=True)

    assert job.returncode == 1, job.stderr
    suites = ElementTree.parse(box.dir / "reports/orders.xml").iter("testsuite")
    assert [(suite.get("tests"), suite.get("failures")) for suite in suites] == [("20", "0"), ("20", "4")]
    assert "issue_refund in place of charge_card" in (box.dir / "summary.md").read_text()
