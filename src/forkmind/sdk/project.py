"""`forkmind.open()`: a project's history, from Python."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from forkmind.blame import investigation
from forkmind.blame.bisect.bisecting import bisect
from forkmind.blame.bisect.models import BisectEstimate, Bisection
from forkmind.blame.bisect.planning import estimate_bisect, plan_bisect
from forkmind.blame.estimate import estimate_blocking
from forkmind.blame.models import BlameEstimate, BlameProgress, BlameReport
from forkmind.blame.offload_check.checking import check_offloading
from forkmind.blame.offload_check.models import OffloadCheck, OffloadCheckEstimate
from forkmind.blame.offload_check.planning import plan_check
from forkmind.blame.pinning import pin_blame
from forkmind.blame.reports import reports_of
from forkmind.errors import InputError
from forkmind.explain.models import Explanation
from forkmind.explain.report import explain
from forkmind.history.files import exporting, packed_export
from forkmind.history.files.opening import open_database
from forkmind.history.files.redaction import Redactor
from forkmind.history.maintenance import retention, verify
from forkmind.history.maintenance.backup import back_up
from forkmind.history.maintenance.repair import Repair, repair
from forkmind.history.models import Backup, Hit, Node, Page, Removal, Run, Stats, Summary, Tag, Transfer, Verification
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.history.read import listing, nodes, runs, search, stats, tags
from forkmind.history.read.other_call_listing import OtherCall, OtherCallDetails, get_other_call, list_other_calls
from forkmind.history.read.run_details import RunDetails, run_details, run_input
from forkmind.history.read.steps.additions import get_addition
from forkmind.history.read.steps.listing import list_steps
from forkmind.history.read.steps.models import Addition, RunStep
from forkmind.offload.savings import OffloadSavings, offload_savings
from forkmind.reconstruct.importing import import_history
from forkmind.regression.model import Pin
from forkmind.sdk.bisects import BisectKeywords, bisect_options
from forkmind.sdk.blames import BlameKeywords, blame_options
from forkmind.sdk.capsules import Capsules
from forkmind.sdk.offload_checks import OffloadCheckKeywords, offload_check_options
from forkmind.sdk.regression import Regressions, Trajectories
from forkmind.sdk.reruns import RerunKeywords, WholeRunKeywords, rerun_options
from forkmind.sdk.shares import ShareKeywords, share_options
from forkmind.sdk.spaces import Checkpoints, Sessions, Spaces
from forkmind.sdk.suites import Suites
from forkmind.sdk.tokens import Tokens
from forkmind.settings import Settings, load_settings, store_at
from forkmind.sharing.models import Shared, ShareListing
from forkmind.sharing.packed import share_packed
from forkmind.sharing.page.writing import check_no_passphrase, has_page_name, plan_page, share_page
from forkmind.sharing.plan import plan_share
from forkmind.sharing.sealed_import import import_sealed, needs_passphrase
from forkmind.sharing.selection import select_run
from forkmind.sync import transfers
from forkmind.sync.client import TeamServer
from forkmind.sync.transfers import SyncedRun
from forkmind.timetravel.compare import Comparison, compare
from forkmind.timetravel.edit.dispatch import run_blocking
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import editable_request
from forkmind.timetravel.filediff.files import ChangedFiles, FileSelection, Patches, changed_files
from forkmind.timetravel.rerun.confirmation import confirm_command
from forkmind.timetravel.rerun.rerun import rerun
from forkmind.timetravel.rerun.result import Rerun
from forkmind.timetravel.rerun.side_by_side import DEFAULT_JOBS, RerunTable, rerun_side_by_side
from forkmind.timetravel.resend.fork import Fork, fork
from forkmind.timetravel.resend.replay import Replay, replay
from forkmind.wire.neutral import State

_POLL_S = 0.1


class Project:
    """A store and its settings. Safe to share between threads. Nothing is created until something is written."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = open_database(settings)

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._settings.store_dir

    @property
    def regressions(self) -> Regressions:
        """Pinned answers."""
        return Regressions(self._settings, self._database)

    @property
    def trajectories(self) -> Trajectories:
        """Pinned routes."""
        return Trajectories(self._settings, self._database)

    @property
    def suites(self) -> Suites:
        """The pinned tests of both kinds, to run on one variant or on several."""
        return Suites(self._settings, self._database)

    @property
    def capsules(self) -> Capsules:
        """Encrypted context."""
        return Capsules(self._settings, self._database)

    @property
    def spaces(self) -> Spaces:
        """Lines of work."""
        return Spaces(self._settings, self._database)

    @property
    def sessions(self) -> Sessions:
        """Chats."""
        return Sessions(self._settings, self._database)

    @property
    def checkpoints(self) -> Checkpoints:
        """What was decided."""
        return Checkpoints(self._settings, self._database)

    @property
    def tokens(self) -> Tokens:
        """Named users."""
        return Tokens(self._database)

    def close(self) -> None:
        """Close the connections to the store."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def node(self, ref: str) -> Node:
        """The node that a ref names: an id, a unique prefix, a tag, HEAD or `RUN:STEP`, with `~N` and `@N`."""
        return nodes.get_node(self._database, ref)

    def nodes(self) -> Iterator[Node]:
        """Every node, one at a time, in the order stored."""
        return nodes.all_nodes(self._database)

    def log(
        self,
        *,
        run: str | None = None,
        model: str | None = None,
        tool: str | None = None,
        state: State | None = None,
        author: str | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        probes: bool = False,
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Summary]:
        """The nodes with an attempt that meets every condition, newest first. `probes` adds what blame sent."""
        where = listing.Where(
            run=run, model=model, tool=tool, state=state, author=author, since=since, until=until, probes=probes
        )
        return listing.log(self._database, where, limit, cursor)

    def lineage(self, ref: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
        """The path from the root down to a node."""
        return listing.lineage(self._database, ref, limit, cursor)

    def search(
        self,
        text: str,
        *,
        run: str | None = None,
        model: str | None = None,
        tool: str | None = None,
        state: State | None = None,
        author: str | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Hit]:
        """The nodes that introduced this text, in any case, newest text first. The conditions are those of `log`."""
        where = listing.Where(run=run, model=model, tool=tool, state=state, author=author, since=since, until=until)
        return search.search(self._database, text, limit, cursor, where)

    def runs(self, *, author: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Run]:
        """Runs, newest first."""
        return runs.list_runs(self._database, limit, cursor, author=author)

    def run(self, ref: str) -> Run:
        """The run with this name, id or id prefix, or `last`."""
        return runs.get_run(self._database, ref)

    def steps(self, run: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
        """Every attempt of a run, retries included, newest first."""
        return listing.log(self._database, listing.Where(run=run), limit, cursor, steps=True)

    def run_steps(self, run: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[RunStep]:
        """The same attempts, oldest first, each with its calls' results, its files and its place among subagents."""
        return list_steps(self._database, run, limit, cursor)

    def added(self, ref: str) -> Addition:
        """What a call added to its conversation, whole: its new inputs and its reply."""
        return get_addition(self._database, ref)

    def explain(self, ref: str = "last") -> Explanation:
        """Where the tokens and money of a run, or of the conversation at a ref, went, and what was wasted."""
        return explain(self._settings, self._database, ref)

    def run_details(self, run: str) -> RunDetails:
        """A run with its workspace, its commit and the start of its input."""
        return run_details(self._database, run)

    def offload_savings(self, run: str) -> OffloadSavings | None:
        """The tokens and the money that offloading saved in a run, or None if it shortened no call."""
        return offload_savings(self._settings, self._database, run)

    def run_input(self, run: str) -> bytes:
        """What was piped into a run's program."""
        return run_input(self._database, run)

    def files(
        self,
        ref: str,
        *,
        against: str | None = None,
        patches: Patches = "short",
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> ChangedFiles | None:
        """The files that a step or a run changed, or that differ from the run `against`. None if none are recorded."""
        return changed_files(self._database, ref, FileSelection(patches=patches, limit=limit, cursor=cursor), against)

    def other_calls(self, run: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[OtherCall]:
        """A run's calls that are no steps, oldest first."""
        return list_other_calls(self._database, run, limit, cursor)

    def other_call(self, run: str, number: int, *, full: bool = False) -> OtherCallDetails:
        """One of those, with its request and its response. Unless `full`, long ones are cut."""
        return get_other_call(self._database, run, number, full=full)

    def tags(self, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Tag]:
        """Tags, by name."""
        return tags.list_tags(self._database, limit, cursor)

    def tag(self, name: str, ref: str = "HEAD", *, force: bool = False) -> Tag:
        """Name a node. `force` moves a tag that is in use."""
        return tags.set_tag(self._database, name, ref, force=force)

    def untag(self, name: str) -> Tag:
        """Remove a tag. The node stays."""
        return tags.remove_tag(self._database, name)

    def stats(
        self,
        *,
        run: str | None = None,
        model: str | None = None,
        tool: str | None = None,
        state: State | None = None,
        author: str | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
    ) -> Stats:
        """The store's size, and totals for the attempts that meet every condition."""
        where = listing.Where(run=run, model=model, tool=tool, state=state, author=author, since=since, until=until)
        return stats.stats(self._database, where)

    def verify(self) -> Verification:
        """Read everything back and check it."""
        return verify.verify(self._database)

    def repair(self) -> Repair:
        """Rebuild a SQLite store from what can be read. The old file is kept. Nothing else may have the store open."""
        return repair(self._database)

    def watch(self, *, timeout_s: float | None = None) -> Iterator[Node]:
        """From now on, the node of each attempt that any process records. Ends after `timeout_s` without one."""
        return self._watch(nodes.newest_cursor(self._database), timeout_s)

    def _watch(self, cursor: int, timeout_s: float | None) -> Iterator[Node]:
        """Apart from `watch`, so that the cursor is taken when that is called, and not at the first `next`."""
        quiet_since = time.monotonic()
        while timeout_s is None or time.monotonic() - quiet_since < timeout_s:
            time.sleep(_POLL_S)
            for position, node in nodes.arrivals(self._database, cursor):
                cursor = position
                yield node
                quiet_since = time.monotonic()

    def editable_request(self, ref: str) -> dict[str, Any]:
        """A node's request with the history that its provider holds filled in, to change and give as `Edit.request`."""
        return editable_request(self._database, ref)

    def fork(self, ref: str, *edits: Edit, samples: int = 1, key: str | None = None) -> Fork:
        """Send a node's request again, `samples` times for each edit, all at once."""
        return run_blocking(
            self._settings, self._database, key, lambda dispatcher: fork(dispatcher, ref, edits, samples)
        )

    def replay(
        self,
        start: str,
        edit: Edit | None = None,
        *,
        to: str | None = None,
        ignore_args: bool = False,
        key: str | None = None,
    ) -> Replay:
        """Send the path from `start` to `to` again after an edit, with its recorded user turns and tool results."""
        work = partial(replay, start=start, leaf=to, edit=edit or Edit(), ignore_args=ignore_args)
        return run_blocking(self._settings, self._database, key, work)

    def diff(self, a: str, b: str) -> Comparison:
        """Compare two nodes, two attempts or two runs."""
        return compare(self._database, a, b)

    def confirm_command(self, run: str) -> None:
        """Allow the recorded command of someone else's run to be executed. Read it first: it has your rights."""
        confirm_command(self._settings, self._database, run)

    def rerun(
        self,
        run: str,
        command: Sequence[str] = (),
        *,
        offline: bool = False,
        live_from: int | None = None,
        edit: Edit | None = None,
        ignore: Sequence[str] = (),
        ignore_fields: Sequence[str] = (),
        name: str | None = None,
        key: str | None = None,
        quiet: bool = False,
        **whole_run: Unpack[WholeRunKeywords],
    ) -> Rerun:
        """Execute a run's program again against its recorded answers. Its tools' side effects happen again."""
        keywords: RerunKeywords = {
            "offline": offline,
            "live_from": live_from,
            "ignore": ignore,
            "ignore_fields": ignore_fields,
            "name": name,
            "key": key,
            **whole_run,
        }
        options = rerun_options(command, edit or Edit(), keywords, quiet=quiet)
        return rerun(self._settings, self._database, run, command, Path.cwd(), options)

    def rerun_many(
        self,
        run: str,
        *edits: Edit,
        repeat: int = 1,
        jobs: int = DEFAULT_JOBS,
        command: Sequence[str] = (),
        **keywords: Unpack[RerunKeywords],
    ) -> RerunTable:
        """Rerun `repeat` times with each edit, side by side, each time in a copy of the workspace."""
        options = rerun_options(command, Edit(), keywords)
        return rerun_side_by_side(
            self._settings,
            self._database,
            run,
            command,
            Path.cwd(),
            options,
            edits or [Edit()],
            repeat=repeat,
            jobs=jobs,
        )

    def blame(
        self,
        ref: str,
        *,
        key: str | None = None,
        judge_key: str | None = None,
        on_progress: Callable[[BlameProgress], None] = lambda progress: None,
        **keywords: Unpack[BlameKeywords],
    ) -> BlameReport:
        """Find the text that made a call behave as the keywords say. It sends many calls, and does not ask first."""
        options = blame_options(keywords)
        work = partial(investigation.blame, ref=ref, options=options, judge_key=judge_key, on_progress=on_progress)
        return run_blocking(self._settings, self._database, key, work)

    def estimate_blame(self, ref: str, **keywords: Unpack[BlameKeywords]) -> BlameEstimate:
        """What that blame is likely to take. Nothing is sent."""
        return estimate_blocking(self._settings, self._database, None, ref, blame_options(keywords))

    def blame_reports(self, ref: str | None = None) -> list[BlameReport]:
        """The newest 50 stored reports on a node, or on any."""
        return reports_of(self._database, ref)

    def pin_blame(self, report: BlameReport, name: str) -> Pin:
        """Pin a regression case that fails while the report's behaviour lasts."""
        return pin_blame(self._settings, self._database, report, name)

    def bisect(self, run: str, *, key: str | None = None, **keywords: Unpack[BisectKeywords]) -> Bisection:
        """Find the step that spoiled a run, by rerunning its program. It does not ask, and its tools are real."""
        return bisect(plan_bisect(self._settings, self._database, run, Path.cwd(), bisect_options(keywords), key=key))

    def estimate_bisect(self, run: str, **keywords: Unpack[BisectKeywords]) -> BisectEstimate:
        """What that bisect is likely to take. Nothing is run."""
        return estimate_bisect(plan_bisect(self._settings, self._database, run, Path.cwd(), bisect_options(keywords)))

    def check_offload(
        self, run: str, *, key: str | None = None, **keywords: Unpack[OffloadCheckKeywords]
    ) -> OffloadCheck:
        """Measure whether offloading changes what a run's model does. It sends many calls, and does not ask first."""
        plan = plan_check(self._settings, self._database, run, offload_check_options(keywords))
        return run_blocking(self._settings, self._database, key, partial(check_offloading, plan=plan))

    def estimate_offload_check(self, run: str, **keywords: Unpack[OffloadCheckKeywords]) -> OffloadCheckEstimate:
        """What that check would take. Nothing is sent."""
        return plan_check(self._settings, self._database, run, offload_check_options(keywords)).estimate

    def remove(self, ref: str, *, recursive: bool = False, dry_run: bool = False) -> Removal:
        """Remove a node for good, or with `@N` one attempt."""
        return retention.remove_ref(self._database, ref, recursive=recursive, dry_run=dry_run)

    def prune(
        self,
        *,
        older_than: str | datetime | None = None,
        run: str | None = None,
        max_size: str | int | None = None,
        dry_run: bool = False,
    ) -> Removal:
        """Remove history by one of these, but for tagged nodes, chats and the ancestors of what is left."""
        return retention.prune(self._database, older_than, run, max_size, dry_run)

    def backup(self, target: str | os.PathLike[str]) -> Backup:
        """Copy the store into a new folder, consistently."""
        return back_up(self._database, Path(target))

    def export_to(
        self,
        target: str | os.PathLike[str],
        *,
        redact: bool = False,
        redact_patterns: Sequence[str] = (),
        run: str | None = None,
    ) -> Transfer:
        """Write everything to a packed `.forkmind` file, a `.jsonl` file, or any other path as a folder of node files.

        With `run`, a packed file holds only that run.
        """
        patterns = [redact_patterns] if isinstance(redact_patterns, str) else redact_patterns
        redactor = None
        if redact or patterns:
            redactor = Redactor([*self._settings.redact, *patterns], self._settings.secrets)
        if packed_export.has_packed_name(Path(target)):
            return packed_export.export_packed(self._database, Path(target), redactor, run)
        if run is not None:
            raise InputError("Only a packed export can hold a single run. Name a .forkmind file.")
        return exporting.export_path(self._database, Path(target), None, redactor)

    def push(self, run: str, *, server: str | None = None, files: bool = True, force: bool = False) -> SyncedRun:
        """Send a team's server what it lacks of a run. Nothing is listed, asked or masked.

        Without `server`, it is FORKMIND_PROXY. `force` brings back what the server removed, and needs an admin.
        """
        team_server = TeamServer(self._settings, server)
        transfers.check_may_push(team_server)
        selection = select_run(self._database, run)
        return transfers.push(self._settings, self._database, team_server, selection, files=files, force=force)

    def pull(self, run: str, *, server: str | None = None, files: bool = True, force: bool = False) -> SyncedRun:
        """Fetch what this store lacks of a server's run. `force` brings back what was removed here."""
        return transfers.pull(self._database, TeamServer(self._settings, server), run, files=files, force=force)

    def share_listing(self, run: str, **keywords: Unpack[ShareKeywords]) -> ShareListing:
        """What a share of the run would hold, and what in it looks like a secret. Nothing is written."""
        return plan_share(self._settings, self._database, run, share_options(keywords)).listing

    def share(
        self,
        run: str,
        target: str | os.PathLike[str],
        *,
        passphrase: str | None = None,
        **keywords: Unpack[ShareKeywords],
    ) -> Shared:
        """Write one run for someone else: as a page if `target` ends in .html, or else packed. It does not ask."""
        if has_page_name(Path(target)):
            check_no_passphrase(passphrase)
            options = share_options({"redact": True, **keywords})
            return share_page(plan_page(self._settings, self._database, run, options), Path(target))
        plan = plan_share(self._settings, self._database, run, share_options(keywords))
        return share_packed(plan, Path(target), passphrase)

    def import_from(
        self,
        source: str | os.PathLike[str] | None = None,
        *,
        kind: str | None = None,
        field: str | None = None,
        trust: bool = False,
        passphrase: str | None = None,
    ) -> Transfer:
        """Add an export, a store of npm ForkMind, or history that was never proxied.

        Without `kind`, the content tells what it is. `field` is where each record has its list of messages.
        A packed file counts as someone else's, unless you `trust` it.
        """
        origin = None if source is None else Path(source)
        if origin and needs_passphrase(origin):
            return import_sealed(self._database, origin, passphrase, trust=trust)
        return import_history(
            self._settings, self._database, origin, kind=kind, field=field, cwd=Path.cwd(), trust=trust
        )


def open(path: str | os.PathLike[str] | None = None) -> Project:
    """Open the store in or at `path`. Without one, the store that the command line would use here."""
    store_dir = None if path is None else store_at(Path(path))
    return Project(load_settings(Path.cwd(), os.environ, store_dir=store_dir))
