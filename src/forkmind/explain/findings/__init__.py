"""Looks for waste in a run, with one module for each kind of finding.

A detector may take time in proportion to what each step added, and never to each step's whole request. Thresholds are
in a piece's `size`, so they hold whether or not the provider counts. Where the evidence has an innocent reading, there
is no finding.
"""

from forkmind.explain.findings.bulky_results import find_bulky_results
from forkmind.explain.findings.cache_changes import find_cache_changes
from forkmind.explain.findings.cache_misses import find_cache_misses
from forkmind.explain.findings.duplicates import find_duplicates
from forkmind.explain.findings.loops import find_loops
from forkmind.explain.findings.retries import find_retries
from forkmind.explain.findings.truncated import find_truncated
from forkmind.explain.findings.unused_tools import find_unused_tools
from forkmind.explain.findings.window import find_full_window
from forkmind.explain.models import Finding
from forkmind.explain.steps import RunContext

_DETECTORS = (
    find_cache_changes,
    find_cache_misses,
    find_unused_tools,
    find_loops,
    find_bulky_results,
    find_duplicates,
    find_retries,
    find_truncated,
    find_full_window,
)


def find_all(run: RunContext) -> list[Finding]:
    """Every finding, dearest first. Those without a cost follow, by their tokens."""
    findings = [finding for detector in _DETECTORS for finding in detector(run)]
    return sorted(findings, key=lambda finding: (finding.cost or 0, finding.tokens or 0), reverse=True)
