"""`forkmind log`, `search`, `runs`, `stats` and `tag`: read the history, and name its nodes."""

import shlex
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from forkmind.cli.options import (
    AsJson,
    ByAuthor,
    Cursor,
    InRun,
    InState,
    Limit,
    OfModel,
    Since,
    Until,
    WithTool,
    open_store,
)
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.run_data import run_data_counts
from forkmind.cli.render.terminal import inline, plain
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Hit, Run, Totals

_COMMAND_CHARACTERS = 60
_HOW_TO_RECORD = "Record a program with `forkmind run -- python agent.py`."


def _note_more(cursor: str | None) -> None:
    if cursor:
        terminal.note(f"There is more: add --cursor {shlex.quote(cursor)}, or raise --limit.")


def log(
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
    author: ByAuthor = None,
    since: Since = None,
    until: Until = None,
    probes: Annotated[bool, Option("--probes", help="Also list what blame and bisect sent.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """Show the newest calls as a tree of conversations."""
    from forkmind.cli.render.tree import tree_lines
    from forkmind.history.read import listing

    where = listing.Where(
        run=run, model=model, tool=tool, state=state, author=author, since=since, until=until, probes=probes
    )
    with open_store() as database:
        page = listing.log(database, where, limit, cursor)
    if as_json:
        terminal.print_json(page)
        return
    if not page.items:
        terminal.note(f"Nothing is recorded yet. {_HOW_TO_RECORD}" if where == listing.Where() else "No call matches.")
    else:
        terminal.console().print(*tree_lines(page.items), sep="\n", no_wrap=True, overflow="ellipsis")
    _note_more(page.next_cursor)


def search(
    text: Annotated[str, Argument(help="Matched as it is, in any case and any script.")],
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
    author: ByAuthor = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 20,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """Find the calls that introduced a text, in prompts, replies, tool calls and results."""
    from forkmind.history.read.listing import Where
    from forkmind.history.read.search import search as search_history

    where = Where(run=run, model=model, tool=tool, state=state, author=author, since=since, until=until)
    with open_store() as database:
        page = search_history(database, text, limit, cursor, where)
    if as_json:
        terminal.print_json(page)
        return
    if not page.items:
        terminal.note("No call holds that text." if where == Where() else "No matching call holds that text.")
    console = terminal.console()
    for hit in page.items:
        console.print(_hit_line(hit, with_step=run is not None), soft_wrap=True)
    _note_more(page.next_cursor)


def _hit_line(hit: "Hit", *, with_step: bool) -> Text:
    """The node, when and where in it the text stands, and a snippet with the match picked out."""
    snippet = hit.snippet.replace("\r", " ").replace("\n", " ")
    line = plain(hit.ref if hit.node.attempt_count > 1 else hit.id, "yellow")
    if with_step:
        line += plain(f"  step {hit.step or '?':<3}")
    line += plain(f"  {wording.local_time(hit.node.timestamp)}  {hit.place:<9} ", "dim")
    line += plain(snippet[: hit.start])
    line += plain(snippet[hit.start : hit.end], "bold red")
    line += plain(snippet[hit.end :])
    return line


def runs(author: ByAuthor = None, limit: Limit = 20, cursor: Cursor = None, as_json: AsJson = False) -> None:
    """List the recorded runs, newest first."""
    from forkmind.history.read.runs import list_runs

    with open_store() as database:
        page = list_runs(database, limit, cursor, author=author)
    if as_json:
        terminal.print_json(page)
        return
    if not page.items:
        terminal.note(f"There are no runs yet. {_HOW_TO_RECORD}" if author is None else "No run has that author.")
        return
    terminal.console().print(_runs_table(page.items))
    _note_more(page.next_cursor)


def _token_sum(tokens: int | None, totals: "Totals") -> str:
    """Word one of the sums in `totals`. Answers without a count make it a lower bound."""
    if not totals.uncounted:
        return f"{tokens or 0:,}"
    return f"{tokens:,}+" if tokens else "unknown"


def _runs_table(runs: "list[Run]") -> Table:
    numeric = ("Calls", "Failed", "Tokens", "Cost", "Exit")
    has_authors = any(run.author for run in runs)
    table = terminal.table(
        "Run", "Name", *(["Author"] if has_authors else []), "Started", *numeric, "Command", numeric=numeric
    )
    table.columns[0].no_wrap = True
    for run in runs:
        totals = run.totals
        command = f"(imported from {run.imported_from})" if run.imported_from else shlex.join(run.command)
        tokens = (totals.input_tokens or 0) + (totals.output_tokens or 0)
        if len(command) > _COMMAND_CHARACTERS:
            command = command[: _COMMAND_CHARACTERS - 1] + "…"
        table.add_row(
            plain(run.id, "yellow"),
            inline(run.name or ""),
            *([inline(run.author or "")] if has_authors else []),
            wording.local_time(run.started_at),
            f"{totals.attempts:,}",
            f"{totals.errors + totals.incomplete:,}",
            _token_sum(tokens, totals),
            wording.total_cost(totals),
            "" if run.exit_code is None else str(run.exit_code),
            inline(command),
        )
    return table


def stats(
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
    author: ByAuthor = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show the store's size, and calls, tokens and cost by model and by author."""
    from forkmind.history.read.listing import Where
    from forkmind.history.read.stats import stats as read_stats

    where = Where(run=run, model=model, tool=tool, state=state, author=author, since=since, until=until)
    with open_store() as database:
        store_stats = read_stats(database, where)
    if as_json:
        terminal.print_json(store_stats)
        return
    sizes = wording.joined(
        wording.count(store_stats.nodes, "node"),
        wording.count(store_stats.roots, "conversation"),
        wording.count(store_stats.runs, "run"),
        wording.count(store_stats.tags, "tag"),
        f"{store_stats.disk_bytes / 1e6:,.1f} MB",
    )
    run_data = run_data_counts(store_stats)
    if store_stats.file_bytes:
        run_data.append(f"{store_stats.file_bytes / 1e6:,.1f} MB of files")
    console = terminal.console()
    console.print(sizes)
    if run_data:
        console.print(wording.joined(*run_data))
    by_model = [(entry.model or "(none)", entry.totals) for entry in store_stats.models]
    console.print(_totals_table("Model", [*by_model, ("All", store_stats.totals)]))
    if store_stats.authors:
        by_author = [(entry.author or "(unknown)", entry.totals) for entry in store_stats.authors]
        console.print()
        console.print(_totals_table("Author", by_author))
    if uncounted := store_stats.totals.uncounted:
        console.print(f"The tokens leave out {wording.count(uncounted, 'answer')} without a count.")


def _totals_table(heading: str, rows: "list[tuple[str, Totals]]") -> Table:
    numeric = ("Calls", "Errors", "Incomplete", "Input", "Cached", "Output", "Cost")
    table = terminal.table(heading, *numeric, numeric=numeric)
    for label, totals in rows:
        table.add_row(
            inline(label),
            f"{totals.attempts:,}",
            f"{totals.errors:,}",
            f"{totals.incomplete:,}",
            _token_sum(totals.input_tokens, totals),
            _token_sum(totals.cached_tokens, totals),
            _token_sum(totals.output_tokens, totals),
            wording.total_cost(totals),
        )
    return table


def tag(
    name: Annotated[str | None, Argument(help="Without it, tags are listed.")] = None,
    ref: Annotated[str, Argument(help="The node to name.")] = "HEAD",
    delete: Annotated[bool, Option("--delete", "-d", help="Remove the tag.")] = False,
    force: Annotated[bool, Option("--force", "-f", help="Move a tag that is in use.")] = False,
    limit: Limit = 200,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """Give a node a name that works wherever an id does."""
    from forkmind.history.read import tags

    if delete and name is None:
        raise InputError("--delete needs the tag's name, as in `forkmind tag --delete good`.")
    if name is None:
        _list_tags(limit, cursor, as_json)
        return
    with open_store() as database:
        if delete:
            removed = tags.remove_tag(database, name)
            terminal.print_result(removed, as_json, f"{removed.name} no longer names {removed.node_id}")
        else:
            added = tags.set_tag(database, name, ref, force=force)
            terminal.print_result(added, as_json, f"{added.name} names {added.node_id}")


def _list_tags(limit: int, cursor: str | None, as_json: bool) -> None:
    from forkmind.history.read.tags import list_tags

    with open_store() as database:
        page = list_tags(database, limit, cursor)
    if as_json:
        terminal.print_json(page)
        return
    if not page.items:
        terminal.note("There are no tags. Add one with `forkmind tag NAME [REF]`.")
    for tag in page.items:
        print(f"{tag.node_id}  {tag.name}")
    _note_more(page.next_cursor)
