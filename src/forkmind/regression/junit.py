"""A report as JUnit XML, with one test case for each pinned test."""

import re
from xml.etree import ElementTree

from forkmind.regression.results import Report, Verdict
from forkmind.wire.neutral import describe

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def rate_in_words(verdict: Verdict) -> str:
    low, high = verdict.interval
    passed = sum(trial.ok for trial in verdict.trials)
    return f"{passed}/{len(verdict.trials)} passed, {verdict.pass_rate:.0%} (95% interval {low:.0%} to {high:.0%})"


def _lines(verdict: Verdict, status: str) -> list[str]:
    checks = (check for trial in verdict.trials for check in trial.checks if check.status == status)
    return list(dict.fromkeys(f"{check.name}: {check.detail}" for check in checks))


def as_junit(report: Report) -> bytes:
    root = ElementTree.Element("testsuites")
    counts = {"tests": str(len(report.results)), "failures": str(report.failed), "errors": "0"}
    suite = ElementTree.SubElement(root, "testsuite", counts, name="forkmind")
    for verdict in report.results:
        seconds = f"{sum(trial.duration_ms for trial in verdict.trials) / 1000:.3f}"
        case = ElementTree.SubElement(
            suite, "testcase", name=_text(verdict.name), classname=f"forkmind.{verdict.kind}", time=seconds
        )
        said = [rate_in_words(verdict)] if len(verdict.trials) > 1 else []
        if not verdict.ok:
            failures = _lines(verdict, "fail")
            failure = ElementTree.SubElement(case, "failure", message=_text(failures[0]))
            failure.text = _text("\n".join([*said, *failures]))
        said += [f"skipped {line}" for line in _lines(verdict, "skipped")]
        said += dict.fromkeys(f"stubbed {describe(call)}" for trial in verdict.trials for call in trial.stubbed)
        if said or verdict.notes:
            ElementTree.SubElement(case, "system-out").text = _text("\n".join([*said, *verdict.notes]))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"
