"""The steps of a run, as readers get them."""

from typing import Literal

from forkmind.history.models import Model, Summary, Turn
from forkmind.wire.neutral import Role


class StepResult(Model, frozen=True, kw_only=True):
    """What came back from a step. `step` is the later one that sent it to the model, and `start` is one line of it."""

    step: int
    size_bytes: int
    start: str
    is_error: bool


class StepCall(Model, frozen=True, kw_only=True):
    """A tool call. `result` is null if no later step sent one. `subagents` has the first step of each that it began."""

    id: str | None
    name: str
    arguments: str
    result: StepResult | None
    subagents: list[int]


class SubagentLink(Model, frozen=True, kw_only=True):
    """The call that started a subagent, and the quotations that show it.

    `call` is an index into that step's calls, or null for a call that was written as text. `report_step` is the
    subagent's step whose reply the call's result quotes.
    """

    step: int
    call: int | None
    task_quoted: bool
    report_step: int | None


class RunStep(Summary, frozen=True, kw_only=True):
    """A step with what came of it.

    `written_call` is an action in the reply's text, and `observation` is what came back in place of tool results.
    `conversation` is the first step of the conversation that this one is in. `depth` counts the callers above that.
    `files_changed` is null if files were not recorded, and `paths` has the first ten.
    """

    step: int
    calls: list[StepCall]
    written_call: str | None
    observation: StepResult | None
    files_changed: int | None
    paths: list[str]
    parent_step: int | None
    conversation: int
    depth: int
    started_by: SubagentLink | None


class AddedText(Model, frozen=True, kw_only=True):
    """One part of a message, whole. `message` is the number that edits take, and null for a system field."""

    message: int | None
    role: Role
    kind: Literal["text", "reasoning", "refusal", "call", "result", "error", "other"]
    call_id: str | None
    text: str


class AddedTool(Model, frozen=True, kw_only=True):
    """A tool that is offered for the first time, or that has changed."""

    name: str
    description: str


class Addition(Model, frozen=True, kw_only=True):
    """What a call's request has that its parent's request and reply lacked, and its own reply.

    `next_step` continues it in the same run, and so has the results of its tool calls.
    """

    id: str
    ref: str
    run: str | None
    step: int | None
    tools: list[AddedTool]
    inputs: list[AddedText]
    turn: Turn
    next_step: int | None
