"""What readers get back, from Python and as JSON. Fields are only ever added."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from forkmind.history.records import Offloaded, ParentRule, Reconstructed
from forkmind.wire.neutral import State, ToolCall

Item = TypeVar("Item")


class Model(Struct, frozen=True, rename="camel"):
    """The base of every result type. Fields are snake_case in Python and camelCase in JSON."""


class Strict(Model, frozen=True, forbid_unknown_fields=True):
    """The base of what users write, where a misspelt field must not pass unnoticed."""


class Page(Model, Generic[Item], frozen=True):
    """Part of a list. Pass `next_cursor` as `cursor` for the rest; it is null at the end."""

    items: list[Item]
    next_cursor: str | None


class Turn(Model, frozen=True):
    """An attempt's first choice, in no dialect. Input tokens include cached ones; null is unreported."""

    state: State
    text: str
    reasoning: str
    refusal: str
    tool_calls: list[ToolCall]
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    finish_reason: str | None
    error: str | None


class Meta(Model, frozen=True):
    """How one attempt was sent, and how it went. Cost is in US dollars; null is unknown."""

    id: str
    number: int
    timestamp: str
    provider: str
    upstream: str
    stream: bool
    status: int | None
    model: str | None
    path: str
    query: str
    headers: dict[str, str]
    response_headers: dict[str, str]
    ending: str
    cost: float | None
    ttft_ms: float | None
    duration_ms: float | None
    run: str | None
    step: int | None
    parent_rule: ParentRule | None
    parent_attempt: str | None
    fork_of: str | None
    replay_of: str | None
    served_from: str | None
    drifted: bool
    dictated: bool
    notes: list[str]
    test: str | None
    probe: str | None
    offloaded: Offloaded | None
    reconstructed: Reconstructed | None
    author: str | None


class Attempt(Meta, frozen=True):
    """One sending of a node's request."""

    turn: Turn


class Node(Model, frozen=True):
    """One request under one parent. `response`, `meta` and `turn` are from one of its attempts."""

    id: str
    parent_id: str | None
    timestamp: str
    request: Any
    response: Any
    meta: Meta
    children: list[str]
    dialect: str
    tags: list[str]
    turn: Turn
    attempts: list[Attempt]


class Summary(Model, frozen=True):
    """A node in a list, with the attempt that `ref` names. `prompt` and `reply` are shortened to a line.

    `test` is the pinned test that made the attempt, if one did. `probe` is set if blame or bisect did.
    `arguments` has a shortened line for each of `tools`.
    """

    id: str
    parent_id: str | None
    timestamp: str
    state: State
    status: int | None
    provider: str
    model: str | None
    prompt: str
    reply: str
    tools: list[str]
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    duration_ms: float | None
    run: str | None
    step: int | None
    fork_of: str | None
    replay_of: str | None
    served_from: str | None
    drifted: bool
    dictated: bool
    attempt_number: int
    attempt_count: int
    tags: list[str]
    ref: str
    test: str | None
    probe: str | None
    arguments: list[str] = []
    offloaded: Offloaded | None = None
    reconstructed: Reconstructed | None = None
    author: str | None = None


class Hit(Model, frozen=True):
    """A node that introduced the text. The match is `snippet[start:end]`, in code points.

    `ref` names the attempt that has the text, which need not be the one that `node` shows. `run` and `step` are its.
    """

    id: str
    place: str
    snippet: str
    start: int
    end: int
    node: Summary
    ref: str
    run: str | None
    step: int | None


class Totals(Model, frozen=True):
    """Sums over some attempts. `cost` covers those with a known price; `unpriced` counts answers without one.

    The tokens leave out the `uncounted` answers. A sum is null if no call has a count and some are reconstructed.
    """

    attempts: int
    errors: int
    incomplete: int
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    unpriced: int
    uncounted: int = 0


class Run(Model, frozen=True):
    """One execution of a program. `ended_at` is null while it runs, or if ForkMind was killed."""

    id: str
    name: str | None
    command: list[str]
    cwd: str
    started_at: str
    ended_at: str | None
    exit_code: int | None
    rerun_of: str | None
    totals: Totals
    branch_of: str | None = None
    imported_from: str | None = None
    received: bool = False
    author: str | None = None


class ModelTotals(Model, frozen=True):
    """The totals of one model's attempts."""

    model: str | None
    totals: Totals


class AuthorTotals(Model, frozen=True):
    """The totals of one user's calls. `author` is null for those that were made without a named token."""

    author: str | None
    totals: Totals


class Stats(Model, frozen=True):
    """The size of the whole store, and the totals of the attempts that were asked for."""

    nodes: int
    roots: int
    runs: int
    tags: int
    disk_bytes: int
    totals: Totals
    models: list[ModelTotals]
    other_calls: int = 0
    inputs: int = 0  # Runs with piped input.
    workspaces: int = 0  # Runs with snapshots of their files.
    file_bytes: int = 0  # What the files' contents take, as stored.
    authors: list[AuthorTotals] = []  # The costliest first. It is empty if none of the calls has an author.


class Tag(Model, frozen=True):
    """A name for a node."""

    name: str
    node_id: str


class Verification(Model, frozen=True):
    """The result of checking a store.

    `problems` are damage. `notes` are gaps that lose nothing stored, such as a missing parent.
    """

    ok: bool
    nodes: int
    attempts: int
    problems: list[str]
    notes: list[str]


class Transfer(Model, frozen=True):
    """What an export wrote or an import added, and what it had to leave out."""

    nodes: int
    attempts: int
    runs: int
    skipped: list[str]
    spaces: int = 0
    sessions: int = 0
    other_calls: int = 0
    inputs: int = 0  # Runs with piped input.
    workspaces: int = 0  # Runs with snapshots of their files.
    notes: list[str] = []  # Such as what the format cannot hold. Unlike `skipped`, these are no failure.
    blame_reports: int = 0


class Removal(Model, frozen=True):
    """What a removal deleted, or would delete. `kept` counts chosen attempts that something still needs."""

    dry_run: bool
    nodes: int
    attempts: int
    runs: int
    kept: int
    notes: list[str]
    other_calls: int = 0
    inputs: int = 0  # Runs with piped input.
    workspaces: int = 0  # Runs with snapshots of their files.


class Backup(Model, frozen=True):
    """Where a copy of the store was written, and what it holds."""

    path: str
    nodes: int
    attempts: int
