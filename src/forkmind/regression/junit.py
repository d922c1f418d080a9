"""A report as JUnit XML, with one test case for each pinned test."""

import re
from xml.etree import ElementTree

from forkmind.regression.results import Report, Verdict
from forkmind.wire.neutral import describe

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_junit(report: Report) -> bytes:
    root = ElementTree.Element("testsuites")
    errors = len(report.problems)
    counts = {"tests": str(len(report.results) + errors), "failures": str(report.failed), "errors": str(errors)}
    suite = ElementTree.SubElement(root, "testsuite", counts, name="forkmind")
    for verdict in report.results:
        suite.append(_test_case(verdict))
    for number, problem in enumerate(report.problems, 1):
        case = ElementTree.SubElement(suite, "testcase", name=f"unreadable file {number}", classname="forkmind")
        ElementTree.SubElement(case, "error", message=xml_text(problem))
    return junit_document(root)


def junit_document(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def rate_in_words(verdict: Verdict) -> str:
    low, high = verdict.interval
    passed = sum(trial.ok for trial in verdict.trials)
    return f"{passed}/{len(verdict.trials)} passed, {verdict.pass_rate:.0%} (95% interval {low:.0%} to {high:.0%})"


def _test_case(verdict: Verdict) -> ElementTree.Element:
    seconds = sum(trial.duration_ms for trial in verdict.trials) / 1000
    case = ElementTree.Element(
        "testcase", name=xml_text(verdict.name), classname=f"forkmind.{verdict.kind}", time=f"{seconds:.3f}"
    )
    rate = [rate_in_words(verdict)] if len(verdict.trials) > 1 else []
    if not verdict.ok:
        failures = _check_lines(verdict, "fail")
        failure = ElementTree.SubElement(case, "failure", message=xml_text(failures[0]))
        failure.text = xml_text("\n".join([*rate, *failures]))
    skipped = [f"skipped {line}" for line in _check_lines(verdict, "skipped")]
    stubbed = dict.fromkeys(f"stubbed {describe(call)}" for trial in verdict.trials for call in trial.stubbed)
    output = [*rate, *skipped, *stubbed, *verdict.notes]
    if output:
        ElementTree.SubElement(case, "system-out").text = xml_text("\n".join(output))
    return case


def _check_lines(verdict: Verdict, status: str) -> list[str]:
    """Describe the checks with this status, in all trials, without repeats."""
    checks = [check for trial in verdict.trials for check in trial.checks if check.status == status]
    return list(dict.fromkeys(f"{check.name}: {check.detail}" for check in checks))


def xml_text(text: str) -> str:
    """Write the characters that XML cannot hold as backslash escapes."""
    return _NOT_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
