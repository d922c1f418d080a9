"""Tries each agent, prints a line for it, and exits with 1 unless every rerun passed."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.agents.cases import CASES
from tests.agents.trial import Trial, TrialError, dead_end_proxy


def try_agent(case, venv, reruns):
    """Returns whether it passed. The project of one that did not is kept."""
    root = Path(tempfile.mkdtemp(prefix=f"forkmind-{case.name}-"))
    reports = []
    with dead_end_proxy() as (proxy_url, outside_requests):
        trial = Trial(case, venv, root, proxy_url)
        try:
            calls = trial.record()
            for _ in range(reruns):
                reports.append(trial.rerun())
            if outside_requests:
                raise TrialError(f"The agent tried to reach the internet: {outside_requests}")
        except TrialError as error:
            print(error, file=sys.stderr)
            print(f"{case.name}: failed after {len(reports)} good reruns. Its project is in {root}", flush=True)
            return False
    shutil.rmtree(root)
    drifted = sum(bool(report["drift"]) for report in reports)
    print(f"{case.name}: {calls} calls, {len(reports)} of {reruns} reruns passed, {drifted} with drift", flush=True)
    return True


def main():
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(prog="python -m tests.agents", description=__doc__)
    parser.add_argument("venvs", type=Path, help="the folder that holds each agent's virtual environment")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--reruns", type=int, default=5)
    args = parser.parse_args()
    passed = [
        try_agent(case, args.venvs.resolve() / case.name, args.reruns) for case in CASES if case.name in args.only
    ]
    return 0 if all(passed) else 1


sys.exit(main())
