"""What blame reports: its estimate, its progress and its result."""

from typing import Literal

from forkmind.blame.options import BlameOptions
from forkmind.blame.spans import Mark
from forkmind.history.models import Model

BlameVerdict = Literal["found", "chance", "no-cause", "inconclusive"]
QuotePlace = Literal["system", "description", "message", "result"]
Carrier = Literal["reply", "subagent", "summary", "stored"]
Stage = Literal["baseline", "narrowing", "confirming", "trying"]


class Rate(Model, frozen=True):
    """How many of some answers showed the behaviour. `interval` is the 95% Wilson interval of `rate`."""

    count: int
    samples: int
    rate: float
    interval: list[float]


class Quote(Model, frozen=True, kw_only=True):
    """A piece of a request, and how it got there.

    `place` is the system prompt, a tool's description, a message or a tool's result, and `where` says so in words.
    `node` and `step` brought the text in. `message` counts from 1 in the request of `ref`, the call that was probed.
    `called_at_step` is the step that asked for a result, `mark` finds the text in that request's inspection, and
    `also_in` has the places that repeat it.
    """

    text: str
    place: QuotePlace
    where: str
    node: str
    step: int | None
    run: str | None
    ref: str
    message: int | None = None
    tool: str | None = None
    called_at_step: int | None = None
    mark: Mark | None = None
    also_in: list[str] = []


class Link(Quote, frozen=True, kw_only=True):
    """A text that a model wrote, and that carried a cause onward. `written_by` is the call that wrote it.

    The rates are those of what the call `ref` did, with this text in its request and without.
    """

    carrier: Carrier
    written_by: str
    written_at_step: int | None
    rate_with: Rate
    rate_without: Rate


class Cause(Quote, frozen=True, kw_only=True):
    """A text without which the behaviour stops. `via` is the chain from it to the blamed call, in order of time.

    The rates are those of `effect`, which is what the call `ref` did: the behaviour, or writing the first link.
    `rate_control` is without as much other text. `role` says whether it acts alone, only together with the other
    causes, or is one of several that are each enough. `unfollowed` says why a text that a model wrote is the last
    that is sure.
    """

    effect: str
    rate_with: Rate
    rate_without: Rate
    rate_control: Rate | None = None
    role: Literal["alone", "together", "either"] = "alone"
    via: list[Link] = []
    unfollowed: str | None = None


class TriedFix(Model, frozen=True, kw_only=True):
    """How often the behaviour happens under a hint or another system prompt. `wanted` counts what should happen."""

    kind: Literal["hint", "system", "tools"]
    rate: Rate
    wanted: Rate | None
    verdict: Literal["works", "helps", "fails", "inconclusive"]


class BlameReport(Model, frozen=True, kw_only=True):
    """Why the call `ref` did what `behaviour` says.

    `reason` explains the verdict in a sentence. `baseline` is the rate in the unchanged request. `prerequisites` are
    texts without which the model does neither thing, and `suspects` is how far an inconclusive search got.
    `calls` were sent, with retries and the judge's; `failed` of them gave no answer, and `reused` more were recorded
    earlier. `pinned` is the file of the regression case, if one was asked for.
    """

    id: str
    verdict: BlameVerdict
    reason: str
    causes: list[Cause]
    calls: int
    ref: str
    node: str
    step: int | None
    run: str | None
    behaviour: str
    instead: str | None
    baseline: Rate | None
    spans: int
    prerequisites: list[Quote] = []
    suspects: list[Quote] = []
    fixes: list[TriedFix] = []
    reused: int = 0
    failed: int = 0
    cost: float | None = None
    unpriced: int = 0
    interrupted: bool = False
    created_at: str
    options: BlameOptions
    notes: list[str] = []
    pinned: str | None = None


class BlameEstimate(Model, frozen=True, kw_only=True):
    """What a blame is likely to take, and the most that it may. Costs are null where the price is unknown.

    `recorded` counts the probes of earlier blames of this call, which may be reused.
    """

    ref: str
    behaviour: str
    provider: str
    model: str | None
    spans: int
    calls: int
    max_calls: int
    input_tokens: int | None
    cost: float | None
    max_cost: float | None
    recorded: int
    notes: list[str] = []  # What a reconstructed call lacks.


class BlameProgress(Model, frozen=True, kw_only=True):
    """Where a blame stands. `ref` is the call being probed, which is `depth` links back from the blamed one.

    `remaining` of its request's `spans` are still suspected, and `suspects` quotes the start of a few of them.
    """

    stage: Stage
    ref: str
    step: int | None
    depth: int
    spans: int
    remaining: int
    suspects: list[Quote]
    calls: int
    reused: int
    cost: float | None
