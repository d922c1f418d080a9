"""Turns the keywords of Python's check of offloading into the core's options."""

from typing import Any, TypedDict

from forkmind.blame.offload_check.models import OffloadCheckOptions


class OffloadCheckKeywords(TypedDict, total=False):
    """The keywords that `check_offload` and `estimate_offload_check` share. Each does what its flag does."""

    offload_at: int | None
    offload_keep: str | list[str]
    steps: int
    tolerance: float
    max_calls: int
    max_cost: float | None
    jobs: int
    retries: int
    timeout_s: float
    fresh: bool


def offload_check_options(keywords: OffloadCheckKeywords) -> OffloadCheckOptions:
    fields: dict[str, Any] = dict(keywords)
    if isinstance(fields.get("offload_keep"), str):
        fields["offload_keep"] = [fields["offload_keep"]]
    return OffloadCheckOptions(**fields)
