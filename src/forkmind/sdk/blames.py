"""Turns the keywords of Python's blame into the core's options."""

from typing import Any, TypedDict

from forkmind.blame.options import BlameOptions

_LISTS = ("tool", "contains", "regex", "instead_tool", "instead_contains")


class BlameKeywords(TypedDict, total=False):
    """The keywords that `blame` and `estimate_blame` share. Each does what the flag of its name does."""

    tool: str | list[str]
    contains: str | list[str]
    regex: str | list[str]
    judge: str | None
    judge_threshold: float
    judge_model: str | None
    judge_provider: str | None
    judge_upstream: str | None
    instead_tool: str | list[str]
    instead_contains: str | list[str]
    model: str | None
    provider: str | None
    upstream: str | None
    max_calls: int
    max_cost: float | None
    jobs: int
    retries: int
    timeout_s: float
    fresh: bool
    try_hint: str | None
    try_system: str | None
    try_replace: dict[str, str]
    try_patch: dict[str, str]
    try_tools: list[dict[str, Any]] | None
    system: str | None
    tools: list[dict[str, Any]] | None


def blame_options(keywords: BlameKeywords) -> BlameOptions:
    fields: dict[str, Any] = dict(keywords)
    for name in _LISTS:
        if isinstance(fields.get(name), str):
            fields[name] = [fields[name]]
    return BlameOptions(**fields)
