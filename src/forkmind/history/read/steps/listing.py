"""Lists a run's steps, each with its calls, their results, its files and its place among subagents."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT, page_of
from forkmind.history.read.call_previews import arguments_line, start_of, written_call
from forkmind.history.read.listing import summaries
from forkmind.history.read.run_details import files_by_step
from forkmind.history.read.runs import find_run_by_ref
from forkmind.history.read.steps.exchanges import Exchange, Returned, read_exchanges
from forkmind.history.read.steps.models import RunStep, StepCall, StepResult
from forkmind.history.read.steps.subagents import find_subagents
from forkmind.history.workspace.reading import read_workspace
from forkmind.store.database import Connection, Database


def list_steps(database: Database, run: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[RunStep]:
    """A page of a run's steps, oldest first. Each page reads the whole run, since a link depends on later steps."""
    return page_of(all_steps(database, run), limit, cursor)


def all_steps(database: Database, run: str) -> list[RunStep]:
    """The same as `list_steps`, without pages."""
    with database.read() as connection:
        return read_steps(connection, find_run_by_ref(connection, run).id)


def read_steps(connection: Connection, run_id: str) -> list[RunStep]:
    """A run's steps, in the order that they arrived."""
    exchanges = read_exchanges(connection, run_id)
    links = find_subagents(exchanges)
    subagents: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    for first_step, found in links.items():
        subagents[found.step, found.call].append(first_step)
    workspace = read_workspace(connection, run_id)
    changes = {files.step: files for files in files_by_step(workspace)} if workspace else {}
    listed = summaries(connection, [exchange.attempt for exchange in exchanges], with_arguments=False)

    steps = []
    depths: dict[int, int] = {}
    for exchange, summary in zip(exchanges, listed, strict=True):
        number = exchange.number
        link = links.get(exchange.conversation)
        depths[number] = depths[link.step] + 1 if link else 0
        calls = _calls(exchange, subagents)
        files = changes.get(number)
        files_changed = files.total if files else 0
        step = RunStep(
            **asdict(replace(summary, step=number, arguments=[call.arguments for call in calls])),
            calls=calls,
            written_call=None if calls else written_call(exchange.text),
            observation=_result(exchange.observation),
            files_changed=files_changed if workspace else None,
            paths=files.paths if files else [],
            parent_step=exchange.parent.number if exchange.parent else None,
            conversation=exchange.conversation,
            depth=depths[number],
            started_by=link,
        )
        steps.append(step)
    return steps


def nested(steps: Sequence[RunStep]) -> list[RunStep]:
    """A run's steps in reading order: each subagent's stand together, after the step that started it."""
    under: dict[int | None, list[RunStep]] = defaultdict(list)
    for step in steps:
        under[step.started_by.step if step.started_by else None].append(step)
    ordered = []
    stack = under[None][::-1]
    while stack:
        step = stack.pop()
        ordered.append(step)
        stack += sorted(under.pop(step.step, []), key=_place_under_caller, reverse=True)
    return ordered


def _place_under_caller(step: RunStep) -> tuple[int, int, int]:
    call = step.started_by.call if step.started_by else None
    return call or 0, step.conversation, step.step


def _calls(exchange: Exchange, subagents: dict[tuple[int, int | None], list[int]]) -> list[StepCall]:
    return [
        StepCall(
            id=call.id,
            name=call.name,
            arguments=arguments_line(call.args),
            result=_result(exchange.results.get(index)),
            subagents=subagents.get((exchange.number, index), []),
        )
        for index, call in enumerate(exchange.calls)
    ]


def _result(returned: Returned | None) -> StepResult | None:
    if returned is None:
        return None
    size_bytes = len(returned.text.encode(errors="replace"))
    return StepResult(
        step=returned.step, size_bytes=size_bytes, start=start_of(returned.text), is_error=returned.is_error
    )
