"""A matrix as JUnit XML: a test suite for each variant, and in it a test case for each scenario."""

from xml.etree.ElementTree import Element, SubElement

from forkmind.cli.render.matrix import phrases
from forkmind.cli.render.matrix.failures import next_commands
from forkmind.regression.junit import junit_document, xml_text
from forkmind.regression.suites.models import Cell, MatrixReport, Scenario

_MESSAGE_CHARACTERS = 300
_COUNTED_ELEMENTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def matrix_as_junit(report: MatrixReport) -> bytes:
    """Write a report. Whatever made the run fail is a failure or an error, so that no reader shows it as green."""
    root = Element("testsuites", name="forkmind")
    for index, variant in enumerate(report.variants):
        suite = SubElement(root, "testsuite", name=xml_text(variant.name))
        suite.extend(_test_case(scenario, scenario.cells[index]) for scenario in report.scenarios)
        if report.notes:
            SubElement(suite, "system-out").text = xml_text("\n".join(report.notes))

    problems = {f"unreadable file {number}": problem for number, problem in enumerate(report.problems, 1)}
    if report.stopped:
        problems["the run finishes"] = report.stopped
    if problems:
        suite = SubElement(root, "testsuite", name="forkmind")
        for name, problem in problems.items():
            case = SubElement(suite, "testcase", name=name, classname="forkmind", time="0")
            SubElement(case, "error", message=xml_text(problem), type="run")

    for suite in root:
        suite.attrib.update(_totals(suite))
    root.attrib.update(_totals(root))
    del root.attrib["skipped"]  # Jenkins's schema allows it only on a suite.
    return junit_document(root)


def _test_case(scenario: Scenario, cell: Cell) -> Element:
    # Readers tell tests apart by class and name alone, so the class names the variant too.
    classname = f"forkmind.{scenario.kind}.{cell.variant.replace('.', '_')}"
    seconds = (cell.duration_ms or 0) * (cell.trials - cell.errored) / 1000
    case = Element("testcase", name=xml_text(scenario.name), classname=xml_text(classname), time=f"{seconds:.3f}")
    if cell.status == "not_run":
        SubElement(case, "skipped", message="The run stopped before this test was decided.")
    elif cell.status != "pass":
        case.append(_failure(scenario, cell))
    if output := _output_lines(cell):
        SubElement(case, "system-out").text = xml_text("\n".join(output))
    return case


def _failure(scenario: Scenario, cell: Cell) -> Element:
    reasons = [f"{check.name}: {check.detail}" for check in cell.failures]
    commands = [f"{verb}: {command}" for verb, command in next_commands(scenario.name, scenario.kind, cell).items()]
    message = cell.divergence.summary if cell.divergence else phrases.result(cell)
    failure = Element(
        "failure" if cell.status == "fail" else "error",
        message=xml_text(phrases.shortened(message, _MESSAGE_CHARACTERS)),
        type=cell.divergence.kind if cell.divergence else cell.status,
    )
    failure.text = xml_text("\n".join(reasons + commands))
    return failure


def _output_lines(cell: Cell) -> list[str]:
    lines = []
    if cell.trials > 1:
        lines.append(f"{cell.passed} of {cell.trials} trials passed, and {cell.errored} had no answer.")
    if cell.trials > cell.errored:
        named_figures = zip(phrases.FIGURES, phrases.figures(cell), strict=True)
        lines.append(", ".join(f"{name} {figure}" for name, figure in named_figures if figure != phrases.UNKNOWN))
    if cell.unchanged:
        lines.append("The edit changed nothing in this scenario, so it ran as pinned.")
    lines += [f"skipped {check.name}: {check.detail}" for check in cell.skipped]
    return lines + cell.notes


def _totals(parent: Element) -> dict[str, str]:
    """Count the test cases under an element, for its attributes."""
    cases = parent.findall(".//testcase")
    totals = {"tests": str(len(cases))}
    for attribute, tag in _COUNTED_ELEMENTS.items():
        totals[attribute] = str(len(parent.findall(f".//testcase/{tag}")))
    totals["time"] = f"{sum(float(case.attrib['time']) for case in cases):.3f}"
    return totals
