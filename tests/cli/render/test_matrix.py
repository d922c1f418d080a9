"""A matrix in the terminal, as JUnit and as Markdown, at every size and with any text in it."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from forkmind import Check
from forkmind.cli.render.matrix.failures import next_commands
from forkmind.cli.render.matrix.junit import matrix_as_junit
from forkmind.cli.render.matrix.markdown import MAX_BYTES, matrix_as_markdown
from forkmind.cli.render.matrix.phrases import percent
from forkmind.cli.render.matrix.report import print_matrix
from forkmind.regression.suites.cells import CellRecord, summarise
from forkmind.regression.suites.divergence import group_failures
from forkmind.regression.suites.models import Cell, Divergence, MatrixReport, Scenario

MODELS = ["gpt-5-mini", "claude-sonnet-4-5-20250929", "gemini-2.5-flash", "meta-llama/llama-3.3-70b", "qwen3:8b"]
HOSTILE = "x @team #1 <img src=x> [a](http://a.test) `a``` | b \\| \x1b[2J\x00\n```\n# x *y* \ud800"


def cell_of(variant, *, failure=None, **fields):
    figures = {"trials": 5, "steps": 3.4, "tokens": 12345, "cost": 0.0123, "duration_ms": 2500}
    if failure is None:
        return Cell(variant=variant, status="pass", passed=5, pass_rate=1, **figures, **fields)
    return Cell(
        variant=variant,
        status="fail",
        passed=2,
        pass_rate=0.4,
        failures=[Check("sequence", "fail", failure)],
        divergence=Divergence(kind="route", summary=failure, step=1, expected=["charge"], got=["refund"]),
        baseline="a@1",
        candidate="b@1",
        **figures,
        **fields,
    )


def report_of(scenarios, notes=()):
    columns = zip(*(scenario.cells for scenario in scenarios), strict=True)
    variants = [summarise(cells[0].variant, [CellRecord(cell=c, attempts={}) for c in cells]) for cells in columns]
    return MatrixReport(
        ok=False,
        run="0" * 12,
        stopped=None,
        calls=100,
        cost=1.5,
        unpriced=0,
        duration_ms=9000,
        variants=variants,
        scenarios=scenarios,
        failures=group_failures(scenarios),
        comparisons=[],
        notes=list(notes),
        problems=[],
    )


def orders(count, variants, failing_every=5, name="orders/settle-the-order-number-{}", failure="refund, not charge"):
    """A report in which the last variant fails some scenarios."""
    scenarios = []
    for order in range(count):
        cells = [cell_of(variant) for variant in variants]
        if order % failing_every == failing_every - 1:
            cells[-1] = cell_of(variants[-1], failure=failure.format(order))
        scenarios.append(Scenario(name=name.format(order), kind="trajectory", suite="orders", cells=cells))
    return report_of(scenarios)


def hostile_report():
    cell = cell_of(HOSTILE, failure=HOSTILE, notes=[HOSTILE], accept_ref="b@1")
    scenarios = [Scenario(name=HOSTILE + end, kind="case", suite="", cells=[cell]) for end in "12"]
    return report_of(scenarios, notes=[HOSTILE])


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def print_and_read(report, verbose=False):
        print_matrix(report, verbose=verbose)
        return capsys.readouterr().out

    return print_and_read


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("variants", [1, 2, 3, 5])
def test_it_fits_80_columns_and_cuts_nothing(printed, variants, verbose):
    output = printed(orders(5, MODELS[:variants]), verbose)
    assert max(map(cell_len, output.splitlines())) <= 80
    assert "…" not in output
    assert "FAIL 2/5" in output
    assert [model for model in MODELS[:variants] if model not in output] == []


def test_five_variants_stand_side_by_side(printed):
    heading, first_row, *_ = printed(orders(2, MODELS)).splitlines()
    assert heading.split() == ["orders/", "A", "B", "C", "D", "E"]
    assert first_row.startswith("settle-the-order-number-0  pass 5/5  pass 5/5")


def test_a_thousand_scenarios_show_those_that_failed(printed):
    output = printed(orders(1000, MODELS[:2], failing_every=500))
    assert "orders/settle-the-order-number-999" in output
    assert "Not shown: 998 scenarios that passed." in output
    assert len(output.splitlines()) < 25


def test_recorded_text_cannot_steer_the_terminal(printed):
    assert "\x1b" not in printed(hostile_report(), verbose=True)


def test_junit_has_a_suite_for_each_variant():
    root = ElementTree.fromstring(matrix_as_junit(orders(5, MODELS[:2])))
    assert [(suite.get("name"), suite.get("failures")) for suite in root] == [(MODELS[0], "0"), (MODELS[1], "1")]
    assert len({(case.get("classname"), case.get("name")) for case in root.iter("testcase")}) == 10
    assert "forkmind diff a@1 b@1" in root.find(".//failure").text


def test_junit_holds_any_text():
    assert "<img src=x>" in ElementTree.fromstring(matrix_as_junit(hostile_report())).find(".//failure").text


def test_recorded_text_is_only_code_in_markdown():
    blocks = MarkdownIt("commonmark").enable("table").parse(matrix_as_markdown(hostile_report()))
    tokens = [token for block in blocks for token in block.children or [block]]
    prose = " ".join(token.content for token in tokens if token.type not in ("code_inline", "fence"))
    assert [word for word in ("@team", "#1", "<img", "http", "*y*") if word in prose] == []
    assert {token.type for token in tokens} & {"link_open", "html_inline", "html_block"} == set()
    assert prose.count("FAIL 2/5") == 2  # A bar in a name would have pushed these out of the table.


def test_markdown_fits_a_comment():
    variants = [f"{number}" + "語" * 200 for number in range(20)]
    report = orders(120, variants, failing_every=1, name="語" * 200 + "{}", failure="{}" + "語" * 1000)
    summary = matrix_as_markdown(report)
    assert len(summary.encode()) <= MAX_BYTES
    assert "more that did not pass" in summary


def test_blaming_an_answer_in_words_needs_those_words():
    divergence = Divergence(kind="check", summary="failed: similarity")
    cell = Cell(variant="m", status="fail", divergence=divergence, route=[[]], blame_ref="b@1")
    assert next_commands("a", "case", cell)["blame"].startswith("forkmind blame b@1 --contains TEXT")


@pytest.mark.parametrize(("share", "words"), [(0.9996, "99%"), (1, "100%"), (0.0004, "1%"), (0, "0%"), (None, "-")])
def test_rounding_hides_no_failure(share, words):
    assert percent(share) == words
