"""Commands that pin cases and trajectories."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from forkmind.cli.options import AsJson, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.regression.assertions import Judge
    from forkmind.regression.model import Pin

Name = Annotated[str, Option("--name", "-n", help="Pinning a name again updates it.")]
NotTools = Annotated[list[str] | None, Option("--not-tool", metavar="NAME", help="A tool that must not be called.")]
PromptFile = Annotated[
    Path | None, Option("--system-file", help="A file in the project, read as the system prompt on every run.")
]
Rubric = Annotated[
    str | None, Option("--judge", "-j", metavar="RUBRIC", help="What a model scores.", rich_help_panel="Judge")
]
Threshold = Annotated[
    float | None, Option(min=0, max=1, help="The score needed. Default: 0.7.", rich_help_panel="Judge")
]
JudgeModel = Annotated[str | None, Option(help="Default: the pinned model.", rich_help_panel="Judge")]
JudgeProvider = Annotated[str | None, Option(help="Default: the pinned provider.", rich_help_panel="Judge")]
IgnoreArgs = Annotated[bool, Option("--ignore-args", help="Tell tool calls apart by name alone.")]
StubMissing = Annotated[bool, Option("--stub-missing", help="Answer a call without a recorded result with an error.")]


def _judge(rubric: str | None, threshold: float | None, model: str | None, provider: str | None) -> "Judge | None":
    from forkmind.regression.assertions import Judge

    given: dict[str, Any] = {"threshold": threshold, "model": model, "provider": provider}
    given = {name: value for name, value in given.items() if value is not None}
    if rubric is None and given:
        raise InputError(f"--judge-{next(iter(given))} needs a judge. Give its rubric with --judge.")
    return None if rubric is None else Judge(rubric, **given)


def _schema(path: Path) -> dict[str, Any]:
    from forkmind.regression.case_files import read_json

    try:
        if not isinstance(schema := read_json(path), dict):
            raise InputError("it is not a JSON object")
    except InputError as error:
        raise InputError(
            f"--json-schema {path} is not usable: {str(error).rstrip('.')}. Give a JSON schema."
        ) from error
    return schema


def _report(pin: "Pin", store: Path, as_json: bool) -> None:
    for text in pin.notes:
        terminal.note(f"forkmind: {text}")
    if as_json:
        return terminal.print_json(pin)
    steps = f" ({terminal.count(len(pin.route), 'step')})" if pin.kind == "trajectory" else ""
    checks = ", ".join(pin.checks) or "any answer"
    return print(terminal.printable(f"Pinned {pin.name}{steps}: {checks}\nCommit {store / pin.file}"))


def pin_case(
    ref: Annotated[str, Argument(help="The node whose request and answer are pinned.")],
    name: Name,
    contains: Annotated[list[str] | None, Option("--contains", "-c", help="Text that it holds, in any case.")] = None,
    not_contains: Annotated[list[str] | None, Option(help="Text that it does not hold, in any case.")] = None,
    regex: Annotated[list[str] | None, Option("--regex", "-r", help="A pattern that is found in it.")] = None,
    min_similarity: Annotated[
        float, Option("--min-similarity", "-s", min=0, max=1, help="Word overlap with the baseline. 0 turns it off.")
    ] = 0.3,
    json_schema: Annotated[Path | None, Option(metavar="FILE", help="It is JSON that fits this schema.")] = None,
    tools: Annotated[
        list[str] | None, Option("--tool", "-t", metavar="NAME[:JSON]", help="A call, with some of its arguments.")
    ] = None,
    not_tools: NotTools = None,
    tools_exact: Annotated[bool, Option("--tools-exact", help="No call but those in --tool.")] = False,
    system_file: PromptFile = None,
    judge: Rubric = None,
    judge_threshold: Threshold = None,
    judge_model: JudgeModel = None,
    judge_provider: JudgeProvider = None,
    as_json: AsJson = False,
) -> None:
    """Pin one call's answer as a test."""
    from forkmind.regression.assertions import Assertions, ToolAssertions
    from forkmind.regression.pin import pin_case
    from forkmind.regression.toolchecks import parse_expected

    calls = ToolAssertions(called=list(map(parse_expected, tools or [])), not_called=not_tools or [], exact=tools_exact)
    wanted = Assertions(
        contains=contains or [],
        not_contains=not_contains or [],
        regex=regex or [],
        min_similarity=min_similarity,
        json_schema=_schema(json_schema) if json_schema else None,
        tools=None if calls == ToolAssertions() else calls,
        judge=_judge(judge, judge_threshold, judge_model, judge_provider),
    )
    with opened(settings := current_settings()) as database:
        prompt = str(system_file.absolute()) if system_file else None
        _report(pin_case(settings, database, ref, name, wanted, prompt), settings.store_dir, as_json)


def pin_trajectory(
    leaf: Annotated[str, Argument(help="The path's last node.")],
    name: Name,
    start: Annotated[str | None, Option("--from", "-f", metavar="REF", help="Its first. Default: the root.")] = None,
    sequence: Annotated[
        Literal["exact", "subsequence", "none"], Option(help="How closely the tool calls must follow it.")
    ] = "exact",
    not_tools: NotTools = None,
    tool_order: Annotated[list[str] | None, Option(metavar="BEFORE,AFTER", help="Two tools, in order.")] = None,
    ignore_args: IgnoreArgs = False,
    stub_missing: StubMissing = False,
    system_file: PromptFile = None,
    judge: Rubric = None,
    judge_threshold: Threshold = None,
    judge_model: JudgeModel = None,
    judge_provider: JudgeProvider = None,
    as_json: AsJson = False,
) -> None:
    """Pin a path's tool calls as a test. Its wording stays free."""
    from forkmind.regression.assertions import RouteAssertions
    from forkmind.regression.pin import pin_trajectory

    pairs = [[tool.strip() for tool in pair.split(",")] for pair in tool_order or []]
    if any(len(pair) != 2 or not all(pair) or pair[0] == pair[1] for pair in pairs):
        raise InputError("--tool-order takes two different tools, as in verify,charge. Repeat it for more pairs.")
    wanted = RouteAssertions(
        sequence=sequence,
        ignore_args=ignore_args,
        stub_missing=stub_missing,
        not_called=not_tools or [],
        before=pairs,
        judge=_judge(judge, judge_threshold, judge_model, judge_provider),
    )
    with opened(settings := current_settings()) as database:
        prompt = str(system_file.absolute()) if system_file else None
        pin = pin_trajectory(settings, database, leaf, name, wanted, start, prompt)
    _report(pin, settings.store_dir, as_json)
