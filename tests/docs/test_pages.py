import re
import runpy
import subprocess
import sys

import pytest

import forkmind
from forkmind.configuration import VARIABLES
from forkmind.providers.registry import BUILT_IN
from tests.support import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)
    return [block for block in found if "pip install" not in block]


WITH_EXAMPLES = [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(box, page):
    (box.dir / "examples").symlink_to(ROOT / "examples")
    if not blocks(page, "sh"):
        box.cli("run", "--provider", "mock", "python", "examples/chat.py", "any", "chat")
    for command, language in ((["sh", "-ec"], "sh"), ([sys.executable, "-c"], "python")):
        for block in blocks(page, language):
            done = subprocess.run([*command, block], cwd=box.dir, env=box.env, capture_output=True, text=True)
            assert done.returncode == 0 and done.stdout, done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_every_public_name_field_and_route_is_documented(served):
    page = PAGES["api.md"].read_text()
    methods = [name for name in vars(forkmind.Project) if not name.startswith("_")]
    fields = [field for name in forkmind.__all__ for field in getattr(getattr(forkmind, name), "__struct_fields__", ())]
    assert [name for name in (*forkmind.__all__, *methods, *fields) if not re.search(rf"`{name}\b", page)] == []
    assert [
        path for path in served.get("/openapi.json")["paths"] if f" {path}" not in page and "/ui/" not in path
    ] == []


def test_the_providers_are_as_documented():
    page = PAGES["configuration.md"].read_text()
    assert [one for one in BUILT_IN if f"| `{one.name}` | `{one.url}` |" not in page] == [BUILT_IN[-1]]


def test_the_generated_references_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "Run `make docs`."


def test_every_variable_is_described_and_every_page_is_listed():
    used = {name for path in ROOT.glob("src/**/*.py") for name in re.findall(r"FORKMIND_[A-Z_]+", path.read_text())}
    assert used - set(VARIABLES) == {"FORKMIND_BRANCH", "FORKMIND_LIVE", "FORKMIND_SNAPSHOT_PIDS"}  # Private ones.
    assert [page for page in PAGES if f"(docs/{page})" not in PAGES["README.md"].read_text()] == ["README.md"]
