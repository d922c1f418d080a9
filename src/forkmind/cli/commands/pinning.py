"""`forkmind regression pin` and `forkmind trajectory pin`: make a recorded call, path or run into tests.

The other commands of both groups are in `regression.py`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from forkmind.cli import calibration_flags, check_flags, edit_flags
from forkmind.cli.calibration_flags import calibration_options
from forkmind.cli.check_flags import code_from_flags, limits_from_flags
from forkmind.cli.commands.calibrating import calibrate_pins, calibrate_run
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.pinned_run import print_pinned_run
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.regression.assertions import Assertions, Judge, RouteAssertions
    from forkmind.regression.model import Pin
    from forkmind.regression.suites.calibrating import CalibrationOptions

_AssertionsType = TypeVar("_AssertionsType", "Assertions", "RouteAssertions")

Name = Annotated[str, Option("--name", "-n", help="Pinning a name again keeps the checks that you do not give.")]
Run = Annotated[
    str | None,
    Option("--run", metavar="RUN", help="Pin each of its conversations, in the suite --name. It may be a glob."),
]
Subagents = Annotated[bool, Option("--subagents", help="With --run, pin the conversations of subagents too.")]
Reset = Annotated[bool, Option("--reset", help="Keep no check, and no prompt file, of a test with this name.")]
NotTools = Annotated[list[str] | None, Option("--not-tool", metavar="NAME", help="A tool that must not be called.")]
PromptFile = Annotated[
    Path | None, Option("--system-file", help="A file in the project, read as the system prompt on every run.")
]
ToolsFile = Annotated[Path | None, Option(help="A JSON list of tools, written into the pinned requests.")]
Rubric = Annotated[
    str | None, Option("--judge", "-j", metavar="RUBRIC", help="What a model scores.", rich_help_panel="Judge")
]
Threshold = Annotated[
    float | None, Option(min=0, max=1, help="The score needed. Default: 0.7.", rich_help_panel="Judge")
]
LackingModel = Annotated[str | None, Option("--model", help="The model, if the imported call names none.")]
JudgeModel = Annotated[str | None, Option(help="Default: the pinned model.", rich_help_panel="Judge")]
JudgeProvider = Annotated[str | None, Option(help="Default: the pinned provider.", rich_help_panel="Judge")]
IgnoreArgs = Annotated[bool, Option("--ignore-args", help="Tell tool calls apart by name alone.")]
StubMissing = Annotated[bool, Option("--stub-missing", help="Answer a call without a recorded result with an error.")]


def _given(**flag_values: object) -> dict[str, Any]:
    """Leave out the flags that were not given."""
    return {name: value for name, value in flag_values.items() if value is not None}


def _ref_or_run(ref: str | None, run: str | None, *, subagents: bool) -> str:
    """Return whichever of the two was given."""
    if ref is not None and run is not None:
        raise InputError("Give a node or --run, but not both.")
    if run is not None:
        return run
    if ref is None:
        raise InputError("Say what to pin: a node such as HEAD, or a whole run with --run RUN.")
    if subagents:
        raise InputError("--subagents needs --run. To pin one subagent, give its last node alone.")
    return ref


def _judge_from_flags(
    earlier: "Judge | None", *, rubric: str | None, threshold: float | None, model: str | None, provider: str | None
) -> "Judge | None":
    from msgspec.structs import replace

    from forkmind.regression.assertions import Judge

    overrides = _given(rubric=rubric, threshold=threshold, model=model, provider=provider)
    if earlier:
        upstream = None if provider else earlier.upstream  # It would win over the provider.
        return replace(earlier, upstream=upstream, **overrides)
    if rubric is not None:
        return Judge(**overrides)
    if overrides:
        first_name, *_ = overrides
        raise InputError(f"--judge-{first_name} needs a judge. Give its rubric with --judge.")
    return None


def _read_schema(path: Path) -> dict[str, Any]:
    from forkmind.regression.case_files import read_json

    def unusable(cause: str) -> InputError:
        return InputError(f"--json-schema {path} is not usable: {cause}. Give a JSON schema.")

    try:
        schema = read_json(path)
    except InputError as error:
        raise unusable(str(error).rstrip(".")) from error
    if not isinstance(schema, dict):
        raise unusable("it is not a JSON object")
    return schema


def _tools_in(path: Path | None) -> list[dict[str, Any]] | None:
    from forkmind.timetravel.edit.tools import read_tools

    return read_tools(path) if path else None


def _parse_tool_order(value: str) -> list[str]:
    """Split a `BEFORE,AFTER` into its two tools."""
    tools = [tool.strip() for tool in value.split(",")]
    if len(tools) != 2 or not all(tools) or tools[0] == tools[1]:
        raise InputError("--tool-order takes two different tools, as in verify,charge. Repeat it for more pairs.")
    return tools


def print_pin(pin: "Pin", store_dir: Path, as_json: bool) -> None:
    """Print a test that has just been written."""
    terminal.notes(pin.notes)
    steps = f" ({wording.count(len(pin.route), 'step')})" if pin.kind == "trajectory" else ""
    checks = ", ".join(pin.checks) or "any answer"
    terminal.print_result(pin, as_json, f"Pinned {pin.name}{steps}: {checks}\nCommit {store_dir / pin.file}")


def _pin_and_print(
    defaults: _AssertionsType,
    revise: Callable[[_AssertionsType], _AssertionsType],
    *,
    target: str,
    is_run: bool,
    name: str,
    start: str | None = None,
    subagents: bool,
    reset: bool,
    calibration: "CalibrationOptions | None",
    key: str | None,
    system_file: Path | None,
    tools_file: Path | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Pin a node or a run, calibrate if that was asked for, and print the result.

    `defaults` are a new test's assertions, and their type tells a case from a trajectory. `revise` applies the flags.
    """
    from forkmind.regression import pin
    from forkmind.regression.assertions import Assertions
    from forkmind.regression.run_pinning.pinning import pin_run

    settings = current_settings()
    prompt_path = str(system_file.absolute()) if system_file else None
    tools = _tools_in(tools_file)
    with open_store(settings) as database:
        if is_run:
            pinned = pin_run(
                settings,
                database,
                "case" if isinstance(defaults, Assertions) else "trajectory",
                target,
                name,
                revise=revise,
                fresh=reset,
                system_file=prompt_path,
                subagents=subagents,
                tools=tools,
                model=model,
            )
            if calibration:
                pinned = calibrate_run(settings, database, pinned, calibration, key)
            print_pinned_run(pinned, settings.store_dir, as_json)
            return
        earlier, earlier_file = (defaults, None) if reset else pin.starting_point(settings, name, defaults)
        prompt_path = prompt_path or earlier_file
        assertions = revise(earlier)
        if isinstance(assertions, Assertions):
            test = pin.pin_case(settings, database, target, name, assertions, prompt_path, tools=tools, model=model)
        else:
            test = pin.pin_trajectory(
                settings, database, target, name, assertions, start, prompt_path, tools=tools, model=model
            )
        if calibration:
            test = calibrate_pins(settings, database, [test], calibration, key)[test.name]
    print_pin(test, settings.store_dir, as_json)


def pin_case(
    name: Name,
    ref: Annotated[str | None, Argument(help="The node whose request and answer are pinned.")] = None,
    run: Run = None,
    subagents: Subagents = False,
    contains: Annotated[list[str] | None, Option("--contains", "-c", help="Text that it holds, in any case.")] = None,
    not_contains: Annotated[list[str] | None, Option(help="Text that it does not hold, in any case.")] = None,
    regex: Annotated[list[str] | None, Option("--regex", "-r", help="A pattern that is found in it.")] = None,
    min_similarity: Annotated[
        float | None,
        Option("--min-similarity", "-s", min=0, max=1, help="Word overlap with the baseline. Default: 0.3. 0 is off."),
    ] = None,
    json_schema: Annotated[Path | None, Option(metavar="FILE", help="It is JSON that fits this schema.")] = None,
    tools: Annotated[
        list[str] | None, Option("--tool", "-t", metavar="NAME[:JSON]", help="A call, with some of its arguments.")
    ] = None,
    not_tools: NotTools = None,
    tools_exact: Annotated[bool, Option("--tools-exact", help="No call but those in --tool.")] = False,
    system_file: PromptFile = None,
    tools_file: ToolsFile = None,
    model: LackingModel = None,
    judge: Rubric = None,
    judge_threshold: Threshold = None,
    judge_model: JudgeModel = None,
    judge_provider: JudgeProvider = None,
    limit_tokens: check_flags.LimitTokens = None,
    limit_cost: check_flags.LimitCost = None,
    limit_seconds: check_flags.LimitSeconds = None,
    functions: check_flags.CheckFunctions = None,
    commands: check_flags.CheckCommands = None,
    check_timeout: check_flags.CheckTimeout = None,
    samples: calibration_flags.Samples = None,
    max_calls: calibration_flags.MaxCalls = None,
    max_cost: calibration_flags.MaxCost = None,
    upstream: calibration_flags.Upstream = None,
    key: calibration_flags.Key = None,
    reset: Reset = False,
    as_json: AsJson = False,
) -> None:
    """Pin one call's answer as a test, or each last answer of a run."""
    from msgspec.structs import replace

    from forkmind.regression.assertions import Assertions, ToolAssertions
    from forkmind.regression.toolchecks import parse_expected

    target = _ref_or_run(ref, run, subagents=subagents)
    expected_calls = [parse_expected(tool) for tool in tools] if tools else None
    tool_changes = _given(called=expected_calls, not_called=not_tools, exact=tools_exact or None)
    schema = _read_schema(json_schema) if json_schema else None

    def revise(earlier: Assertions) -> Assertions:
        changes = _given(
            contains=contains,
            not_contains=not_contains,
            regex=regex,
            min_similarity=min_similarity,
            json_schema=schema,
            tools=replace(earlier.tools or ToolAssertions(), **tool_changes) if tool_changes else None,
            judge=_judge_from_flags(
                earlier.judge, rubric=judge, threshold=judge_threshold, model=judge_model, provider=judge_provider
            ),
        )
        limits = limits_from_flags(earlier.limits, tokens=limit_tokens, cost=limit_cost, seconds=limit_seconds)
        code = code_from_flags(earlier.code, functions=functions, commands=commands, timeout_s=check_timeout)
        return replace(earlier, limits=limits, code=code, **changes)

    _pin_and_print(
        Assertions(),
        revise,
        target=target,
        is_run=run is not None,
        name=name,
        subagents=subagents,
        reset=reset,
        calibration=calibration_options(samples, max_calls=max_calls, max_cost=max_cost, upstream=upstream, key=key),
        key=key,
        system_file=system_file,
        tools_file=tools_file,
        model=model,
        as_json=as_json,
    )


def pin_trajectory(
    name: Name,
    leaf: Annotated[str | None, Argument(help="The path's last node.")] = None,
    run: Run = None,
    subagents: Subagents = False,
    start: Annotated[str | None, Option("--from", "-f", metavar="REF", help="Its first. Default: the root.")] = None,
    sequence: Annotated[
        Literal["exact", "subsequence", "none"] | None,
        Option(help="How closely the tool calls must follow it. Default: exact."),
    ] = None,
    not_tools: NotTools = None,
    tool_order: Annotated[list[str] | None, Option(metavar="BEFORE,AFTER", help="Two tools, in order.")] = None,
    ignore_args: IgnoreArgs = False,
    stub_missing: StubMissing = False,
    tool_results: edit_flags.FixedResults = None,
    system_file: PromptFile = None,
    tools_file: ToolsFile = None,
    model: LackingModel = None,
    judge: Rubric = None,
    judge_threshold: Threshold = None,
    judge_model: JudgeModel = None,
    judge_provider: JudgeProvider = None,
    limit_tokens: check_flags.LimitTokens = None,
    limit_cost: check_flags.LimitCost = None,
    limit_seconds: check_flags.LimitSeconds = None,
    limit_steps: check_flags.LimitSteps = None,
    functions: check_flags.CheckFunctions = None,
    commands: check_flags.CheckCommands = None,
    check_timeout: check_flags.CheckTimeout = None,
    samples: calibration_flags.Samples = None,
    max_calls: calibration_flags.MaxCalls = None,
    max_cost: calibration_flags.MaxCost = None,
    upstream: calibration_flags.Upstream = None,
    key: calibration_flags.Key = None,
    reset: Reset = False,
    as_json: AsJson = False,
) -> None:
    """Pin the tool calls of a path, or of each conversation of a run. The wording stays free."""
    from msgspec.structs import replace

    from forkmind.regression.assertions import RouteAssertions

    target = _ref_or_run(leaf, run, subagents=subagents)
    if run is not None and start is not None:
        raise InputError("--from names a step of one path, and --run pins whole conversations. Give only one of them.")
    fixed_results = edit_flags.parse_fixed_results(tool_results)

    def revise(earlier: RouteAssertions) -> RouteAssertions:
        changes = _given(
            sequence=sequence,
            ignore_args=ignore_args or None,
            stub_missing=stub_missing or None,
            results=earlier.results | fixed_results,
            not_called=not_tools,
            before=[_parse_tool_order(pair) for pair in tool_order] if tool_order else None,
            judge=_judge_from_flags(
                earlier.judge, rubric=judge, threshold=judge_threshold, model=judge_model, provider=judge_provider
            ),
        )
        limits = limits_from_flags(
            earlier.limits, tokens=limit_tokens, cost=limit_cost, seconds=limit_seconds, steps=limit_steps
        )
        code = code_from_flags(earlier.code, functions=functions, commands=commands, timeout_s=check_timeout)
        return replace(earlier, limits=limits, code=code, **changes)

    _pin_and_print(
        RouteAssertions(),
        revise,
        target=target,
        is_run=run is not None,
        name=name,
        start=start,
        subagents=subagents,
        reset=reset,
        calibration=calibration_options(samples, max_calls=max_calls, max_cost=max_cost, upstream=upstream, key=key),
        key=key,
        system_file=system_file,
        tools_file=tools_file,
        model=model,
        as_json=as_json,
    )
