"""Draws a run's steps for `forkmind steps`: a line for each, cut to the terminal's width."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from forkmind.cli.render import wording
from forkmind.cli.render.terminal import STATE_STYLES, inline, plain
from forkmind.history.read.steps.models import RunStep, StepResult

_GAP = "  "
_MAX_ACTION_WIDTH = 100
_MAX_RESULT_WIDTH = 70
_MIN_TEXT_WIDTH = 36  # For the action and the result together. Figures give way to it, from the right.
_MAX_DEPTH_DRAWN = 6


def step_lines(steps: Sequence[RunStep], width: int) -> Iterator[Text]:
    """Yield a heading, and a line for each step. A column of figures that no step has is left out."""
    numbers = ["Step", *(str(step.step) for step in steps)]
    number_width = max(map(len, numbers))
    actions = [Text("Action"), *(_indent(step) + action_text(step) for step in steps)]
    results = [Text("Result"), *map(_result_text, steps)]
    figures = _figure_columns(steps)
    text_width = width - number_width - 2 * len(_GAP)
    while figures and text_width - _width_of(figures) < _MIN_TEXT_WIDTH:
        figures.pop()
    action_width, result_width = _share(text_width - _width_of(figures), actions, results)

    for row, (number, action, result) in enumerate(zip(numbers, actions, results, strict=True)):
        action.truncate(action_width, overflow="ellipsis", pad=True)
        result.truncate(result_width, overflow="ellipsis", pad=True)
        cells = [plain(number.rjust(number_width), "yellow"), action, result]
        cells += [plain(column[row], "dim") for column in figures]
        line = Text(_GAP).join(cells)
        line.rstrip()
        yield plain(line.plain, "bold") if row == 0 else line


def action_text(step: RunStep) -> Text:
    """What the model did: its calls or else its words, after any marks on the answer."""
    action = Text()
    if step.state != "complete":
        action += plain(f"({step.state}) ", STATE_STYLES[step.state])
    if step.dictated:
        action += plain("(dictated) ", "cyan")
    elif step.drifted:
        action += plain("(drift) ", "cyan")
    if len(step.tools) > 1:
        action += plain(f"{len(step.tools)} calls: ", "dim")
    if calls := wording.tool_calls(step) or step.written_call:
        return action + inline(calls, "magenta")
    return action + inline(step.reply)


def _indent(step: RunStep) -> Text:
    """A bar for each caller above a subagent's step, and a corner where the subagent starts."""
    if not step.depth:
        return Text()
    outer = "│ " * (min(step.depth, _MAX_DEPTH_DRAWN) - 1)
    return plain(outer + ("┌ " if step.step == step.conversation else "│ "), "dim")


def _result_text(step: RunStep) -> Text:
    """The size of all that came back, and the start of the first error or else of the first result."""
    results: list[StepResult] = [call.result for call in step.calls if call.result]
    if step.observation:
        results.append(step.observation)
    if not results:
        return Text()
    size = plain(f"{_size(sum(result.size_bytes for result in results))} ", "dim")
    if errors := [result for result in results if result.is_error]:
        return size + inline(f"(error) {errors[0].start}", "red")
    return size + inline(results[0].start)


def _size(size_bytes: int) -> str:
    if size_bytes < 1000:
        return f"{size_bytes} B"
    if size_bytes < 999_950:
        return f"{size_bytes / 1e3:.1f} kB"
    return f"{size_bytes / 1e6:.1f} MB"


def _figure_columns(steps: Sequence[RunStep]) -> list[list[str]]:
    """Each column with its heading first, aligned to the right."""
    columns = {
        "Files": [f"{step.files_changed:,}" if step.files_changed else "" for step in steps],
        "Tokens": [_tokens(step) for step in steps],
        "Cached": [f"{step.cached_tokens:,}" if step.cached_tokens else "" for step in steps],
        "Cost": [wording.dollars(step.cost) if step.cost else "" for step in steps],
    }
    aligned = []
    for heading, cells in columns.items():
        if any(cells):
            width = max(map(len, [heading, *cells]))
            aligned.append([cell.rjust(width) for cell in [heading, *cells]])
    return aligned


def _tokens(step: RunStep) -> str:
    if step.served_from:
        return "served"
    return wording.tokens(step.input_tokens, step.output_tokens).removesuffix(" tokens")


def _width_of(columns: list[list[str]]) -> int:
    return sum(len(_GAP) + len(column[0]) for column in columns)


def _share(width: int, actions: list[Text], results: list[Text]) -> tuple[int, int]:
    """The widths of the two columns of text. The action gets three fifths, and what the result does not need."""
    action_needs = min(max(action.cell_len for action in actions), _MAX_ACTION_WIDTH)
    result_needs = min(max(result.cell_len for result in results), _MAX_RESULT_WIDTH)
    action_width = min(action_needs, max(width * 3 // 5, width - result_needs))
    return max(action_width, 1), max(min(result_needs, width - action_width), 1)
