"""The manual's pages: their examples run, their links lead somewhere, and they name everything that is public."""

import re
import runpy
import subprocess
import sys

import pytest

import forkmind
from forkmind.configuration import VARIABLES
from forkmind.providers.registry import BUILT_IN
from tests.support import ROOT
from tests.support.sandbox import CURL

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    """Return the page's fenced code blocks in that language. Commands that must not run here are marked `text`."""
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


WITH_EXAMPLES = [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(box, page):
    (box.dir / "examples").symlink_to(ROOT / "examples")
    if page == "api.md":  # Its example reads a history that it does not record.
        box.cli("run", "--provider", "mock", "--", "sh", "-c", CURL)
    for command, language in ((["sh", "-ec"], "sh"), ([sys.executable, "-c"], "python")):
        for block in blocks(page, language):
            done = subprocess.run([*command, block], cwd=box.dir, env=box.env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert done.stdout, block


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        assert path.exists()
        if anchor:
            assert anchor in anchors_in(path)


def test_every_public_name_field_and_route_is_documented(served):
    page = PAGES["api.md"].read_text()
    methods = [name for name in vars(forkmind.Project) if not name.startswith("_")]
    fields = [field for name in forkmind.__all__ for field in getattr(getattr(forkmind, name), "__struct_fields__", ())]
    assert [name for name in (*forkmind.__all__, *methods, *fields) if not re.search(rf"`{name}\b", page)] == []
    public_paths = [path for path in served.get("/openapi.json")["paths"] if "/ui/" not in path]
    assert [path for path in public_paths if f" {path}" not in page] == []


def test_the_providers_are_as_documented():
    page = PAGES["configuration.md"].read_text()
    without_a_url = [provider.name for provider in BUILT_IN if f"| `{provider.name}` | `{provider.url}` |" not in page]
    assert without_a_url == ["mock"]


def test_the_generated_references_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "Run `make docs`."


def test_every_variable_is_described():
    used = {name for path in ROOT.glob("src/**/*.py") for name in re.findall(r"FORKMIND_[A-Z_]+", path.read_text())}
    assert used - {name.rstrip("*") for name in VARIABLES} == {
        "FORKMIND_BRANCH",
        "FORKMIND_LIVE",
        "FORKMIND_SNAPSHOT_PIDS",
    }  # Private ones.


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"(docs/{page})" not in PAGES["README.md"].read_text()] == ["README.md"]
