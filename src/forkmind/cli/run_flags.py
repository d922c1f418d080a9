"""The flags that say how pinned tests are run. `test`, `regression run` and `trajectory run` share them."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

_Judge = partial(Option, rich_help_panel="Judge")
_Route = partial(Option, rich_help_panel="Route")

Only = Annotated[list[str] | None, Option(metavar="NAME", help="Run only this test. Repeatable.")]
Repeat = Annotated[int, Option(min=1, max=1000, help="How many trials to run of each test.")]
MinPassRate = Annotated[float, Option(min=0, max=1, help="The share of those that must pass.")]
Jobs = Annotated[int, Option(min=1, max=256, help="How many trials run at once.")]
Retries = Annotated[int, Option(min=0, max=20, help="For a call that is rate limited, cut or fails.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="For each call, the judge's too.")]
Update = Annotated[bool, Option("--update", help="Accept the new answers, and the edits, as baselines.")]
Junit = Annotated[Path | None, Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")]

NoJudge = Annotated[bool, _Judge("--no-judge", help="Skip judges.")]
JudgeKey = Annotated[str | None, _Judge(help="Default: FORKMIND_JUDGE_API_KEY.")]
JudgeUpstream = Annotated[str | None, _Judge(help="The judge's base URL.")]

# These are for trajectories. They are makers of options, because `regression run` hides them.
ignore_args = partial(_Route, "--ignore-args", help="Tell calls apart by name alone.")
stub_missing = partial(_Route, "--stub-missing", help="Answer unrecorded calls with an error.")
keep_going = partial(_Route, "--keep-going", help="Follow a changed route to its end.")
max_steps = partial(_Route, min=1, help="Default: twice the baseline's, and five.")
tool_results = partial(_Route, "--tool-result", metavar="TOOL=TEXT", help="A fixed result for a new tool.")
