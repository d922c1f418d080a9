"""Turns the keywords of Python's bisect into the core's options."""

import os
from collections.abc import Sequence
from typing import Any, TypedDict

from forkmind.blame.bisect.models import BisectOptions


class BisectKeywords(TypedDict, total=False):
    """The keywords that `bisect` and `estimate_bisect` share. Each does what the flag of its name does."""

    check: str | None
    judge: str | None
    judge_model: str | None
    workspace: str | os.PathLike[str] | None
    restore_all: bool
    provider: str | None
    upstream: str | None
    ignore: Sequence[str]
    ignore_fields: Sequence[str]
    max_reruns: int
    max_calls: int | None
    max_cost: float | None
    jobs: int
    timeout_s: float | None
    blame: bool


def bisect_options(keywords: BisectKeywords) -> BisectOptions:
    fields: dict[str, Any] = dict(keywords)
    if workspace := keywords.get("workspace"):
        fields["workspace"] = os.fspath(workspace)
    return BisectOptions(**fields)
