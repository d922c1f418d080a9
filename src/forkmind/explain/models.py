"""The report of `explain`. Costs are in US dollars, and null is unknown."""

from typing import Literal

from forkmind.history.models import Model

FindingKind = Literal[
    "cache-break", "unused-tools", "loop", "bulky-result", "duplicate", "retries", "truncated", "window"
]
PieceKind = Literal["system", "tool", "result", "user", "assistant", "reasoning", "media", "other"]


class Evidence(Model, frozen=True, kw_only=True):
    """One line that supports a finding, such as `old` with the text before a change. The text is short."""

    label: str
    text: str


class Finding(Model, frozen=True, kw_only=True):
    """One kind of waste at one place. `tokens` and `cost` estimate what it wasted, and findings may overlap."""

    kind: FindingKind
    title: str
    steps: list[int]
    evidence: list[Evidence]
    tokens: int | None
    cost: float | None
    advice: str


class Share(Model, frozen=True, kw_only=True):
    """The estimated input of one kind, summed over all the calls that carried it.

    `name` is the tool's for a `tool` or a `result`, and the prompt's start for a `system`. `pieces` counts distinct
    texts, and `calls` how often the model called that tool. `cost` covers the calls with a known price.
    """

    kind: PieceKind
    name: str | None
    tokens: int
    cached_tokens: int
    cost: float | None
    pieces: int
    calls: int | None


class StepContext(Model, frozen=True, kw_only=True):
    """What one step sent. `parts` adds up to `tokens`, which is the provider's own count if `counted`."""

    step: int
    ref: str
    conversation: int
    state: Literal["complete", "error", "incomplete"]
    served: bool
    offloaded: bool
    tokens: int
    counted: bool
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    window: int | None
    parts: dict[PieceKind, int]


class ConversationShare(Model, frozen=True, kw_only=True):
    """One conversation of a run. `started_by` is the step that started it, if it is a subagent."""

    first_step: int
    started_by: int | None
    steps: int
    input_tokens: int
    cost: float | None


class Explanation(Model, frozen=True, kw_only=True):
    """Where a run's tokens and money went, and what was wasted. It has `run`, or `ref` for one conversation.

    The tokens of `shares` add up to `input_tokens`. Their costs, `output_cost` and `other_cost` add up to `cost`.
    `other_cost` is for the calls that are no steps, such as embeddings. `cost` leaves out the `unpriced` calls.
    `uncounted` steps have no count from the provider, so their input is estimated from its length.
    """

    run: str | None
    name: str | None
    ref: str | None
    models: list[str]
    input_tokens: int
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    output_cost: float | None
    other_cost: float | None
    unpriced: int
    uncounted: int
    estimated: bool = True  # Always true: providers count whole requests, and never their parts.
    shares: list[Share]
    conversations: list[ConversationShare]
    steps: list[StepContext]
    findings: list[Finding]
    notes: list[str]
