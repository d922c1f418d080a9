"""Commands that read the history."""

import shlex
from typing import Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, Cursor, InRun, InState, Limit, OfModel, Since, Until, WithTool, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import inline, plain
from forkmind.errors import InputError

_NOTHING_YET = "Record a program with `forkmind run -- python agent.py`."


def _more(cursor: str | None) -> None:
    if cursor:
        terminal.note(f"There is more: add --cursor {shlex.quote(cursor)}, or raise --limit.")


def log(
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """Show the newest calls as a tree of conversations."""
    from forkmind.cli.render.tree import tree_lines
    from forkmind.history.read import listing

    where = listing.Where(run, model, tool, state, since, until)
    with opened() as database:
        page = listing.log(database, where, limit, cursor)
    if as_json:
        return terminal.print_json(page)
    if not page.items:
        terminal.note(f"Nothing is recorded yet. {_NOTHING_YET}" if where == listing.Where() else "No call matches.")
    out = terminal.console()
    for line in tree_lines(page.items):
        out.print(line, no_wrap=True, overflow="ellipsis")
    return _more(page.next_cursor)


def show(
    ref: Annotated[str, Argument(help="An id, a unique prefix, a tag or HEAD, with `~N` and `@N`.")] = "HEAD",
    full: Annotated[bool, Option("--full", help="Do not shorten long earlier messages.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a call: the conversation as the model saw it, and its reply."""
    from forkmind.cli.render.conversation import conversation_lines
    from forkmind.history.read.nodes import get_node

    with opened() as database:
        node = get_node(database, ref)
    if as_json:
        return terminal.print_json(node)
    out = terminal.console()
    for line in conversation_lines(node, full):
        out.print(line, soft_wrap=True)
    return None


def search(
    text: Annotated[str, Argument(help="Matched as it is, in any case and any script.")],
    limit: Limit = 20,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """Find the calls that introduced a text, in prompts, replies, tool calls and results."""
    from forkmind.history.read.search import search as find

    with opened() as database:
        page = find(database, text, limit, cursor)
    if as_json:
        return terminal.print_json(page)
    if not page.items:
        terminal.note("No call holds that text.")
    out = terminal.console()
    for hit in page.items:
        snippet = hit.snippet.replace("\r", " ").replace("\n", " ")
        line = plain(hit.id, "yellow") + plain(f"  {terminal.local_time(hit.node.timestamp)}  {hit.place:<9} ", "dim")
        line += (
            plain(snippet[: hit.start]) + plain(snippet[hit.start : hit.end], "bold red") + plain(snippet[hit.end :])
        )
        out.print(line, soft_wrap=True)
    return _more(page.next_cursor)


def runs(limit: Limit = 20, cursor: Cursor = None, as_json: AsJson = False) -> None:
    """List the recorded runs, newest first."""
    from forkmind.history.read.runs import list_runs

    with opened() as database:
        page = list_runs(database, limit, cursor)
    if as_json:
        return terminal.print_json(page)
    if not page.items:
        return terminal.note(f"There are no runs yet. {_NOTHING_YET}")
    numeric = ("Calls", "Failed", "Tokens", "Cost", "Exit")
    table = terminal.table("Run", "Name", "Started", *numeric, "Command", numeric=numeric)
    table.columns[0].no_wrap = True
    for run in page.items:
        totals, command = run.totals, shlex.join(run.command)
        table.add_row(
            plain(run.id, "yellow"),
            inline(run.name or ""),
            terminal.local_time(run.started_at),
            f"{totals.attempts:,}",
            f"{totals.errors + totals.incomplete:,}",
            f"{totals.input_tokens + totals.output_tokens:,}",
            terminal.total_cost(totals),
            "" if run.exit_code is None else str(run.exit_code),
            inline(command if len(command) <= 60 else command[:59] + "…"),
        )
    terminal.console().print(table)
    return _more(page.next_cursor)


def stats(
    run: InRun = None,
    model: OfModel = None,
    tool: WithTool = None,
    state: InState = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show the store's size, and calls, tokens and cost by model."""
    from forkmind.history.read.listing import Where
    from forkmind.history.read.stats import stats as measure

    with opened() as database:
        found = measure(database, Where(run, model, tool, state, since, until))
    if as_json:
        return terminal.print_json(found)
    sizes = {"node": found.nodes, "conversation": found.roots, "run": found.runs, "tag": found.tags}
    out = terminal.console()
    out.print(
        terminal.joined(*(terminal.count(n, noun) for noun, n in sizes.items()), f"{found.disk_bytes / 1e6:,.1f} MB")
    )
    numeric = ("Calls", "Errors", "Incomplete", "Input", "Cached", "Output", "Cost")
    table = terminal.table("Model", *numeric, numeric=numeric)
    for label, totals in [*((one.model or "(none)", one.totals) for one in found.models), ("All", found.totals)]:
        calls = (totals.attempts, totals.errors, totals.incomplete)
        numbers = (*calls, totals.input_tokens, totals.cached_tokens, totals.output_tokens)
        table.add_row(inline(label), *(f"{number:,}" for number in numbers), terminal.total_cost(totals))
    return out.print(table)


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
    with opened() as database:
        if name is not None:
            done = tags.remove_tag(database, name) if delete else tags.set_tag(database, name, ref, force=force)
            verb = "no longer names" if delete else "names"
            return terminal.print_json(done) if as_json else print(f"{done.name} {verb} {done.node_id}")
        page = tags.list_tags(database, limit, cursor)
    if as_json:
        return terminal.print_json(page)
    if not page.items:
        terminal.note("There are no tags. Add one with `forkmind tag NAME [REF]`.")
    for one in page.items:
        print(f"{one.node_id}  {one.name}")
    return _more(page.next_cursor)
