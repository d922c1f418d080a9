"""A bisect from start to end: the search asks for reruns until it is over, or a limit is reached."""

from collections.abc import Callable
from contextlib import closing

from forkmind.blame.bisect.blaming import with_blame
from forkmind.blame.bisect.models import Bisection, BisectProbe
from forkmind.blame.bisect.planning import BisectPlan
from forkmind.blame.bisect.probing import FinishedProbe, run_probes
from forkmind.blame.bisect.reporting import report_bisection
from forkmind.blame.bisect.step_search import StepSearch
from forkmind.blame.models import BlameProgress
from forkmind.errors import ForkMindError
from forkmind.timetravel.rerun.control import RerunControl


def bisect(
    plan: BisectPlan,
    *,
    control: RerunControl | None = None,
    on_probe: Callable[[BisectProbe], None] = lambda probe: None,
    on_blame: Callable[[BlameProgress], None] = lambda progress: None,
) -> Bisection:
    """Find the last step from which fresh answers save a run. The program's tools run for real.

    A KeyboardInterrupt, or `control.interrupt()` from another thread, ends the reruns and gives what is known by then.
    A `control` brings its own limits on calls and cost, and does not reach the blame.
    """
    options = plan.options
    control = control or RerunControl(max_calls=options.max_calls, max_cost=options.max_cost)
    search = StepSearch(len(plan.steps))
    finished: list[FinishedProbe] = []
    try:
        while not search.is_over and not control.stopped_because and len(finished) < options.max_reruns:
            steps = search.next_steps(min(options.jobs, options.max_reruns - len(finished)))
            with closing(run_probes(plan, steps, control)) as probes:
                for probe in probes:
                    finished.append(probe)
                    search.observe(probe.step, passed=probe.probe.passed)
                    on_probe(probe.probe)
    except KeyboardInterrupt:
        control.interrupt()
    except ForkMindError as error:
        if not finished:
            raise
        control.stopped_because = str(error)
    bisection = report_bisection(plan, search, finished, control)
    if options.blame and bisection.verdict == "found" and not bisection.interrupted:
        return with_blame(plan, bisection, on_blame)
    return bisection
