"""Words for offloading: the mark on a call, and what a run saved."""

from typing import TYPE_CHECKING

from forkmind.cli.render import wording

if TYPE_CHECKING:
    from forkmind.history.records import Offloaded
    from forkmind.offload.savings import OffloadSavings


def mark_in_words(mark: "Offloaded") -> str:
    """Word what was taken out of one request."""
    capsules = "capsule" if len(mark.capsules) == 1 else "capsules"
    return wording.joined(
        f"{wording.count(mark.items, 'item')} in {capsules} {', '.join(mark.capsules)}",
        f"{mark.new_items:,} new in this call" if mark.new_items else None,
        f"about {mark.tokens:,} of {mark.tokens_before:,} tokens",
    )


def short_mark(mark: "Offloaded | None") -> str | None:
    """The same for a line of a list."""
    return f"{mark.items:,} offloaded" if mark else None


def savings_in_words(savings: "OffloadSavings") -> str:
    """Word the tokens and the money that a run saved, or that it cost more."""
    return wording.joined(
        f"about {savings.tokens_saved:,} fewer input tokens in {wording.count(savings.calls, 'call')}",
        f"largest request {savings.peak_tokens:,} tokens, not {savings.peak_tokens_without:,}",
        _money(savings),
    )


def _money(savings: "OffloadSavings") -> str:
    if savings.cost_saved is None:
        return "the price is unknown, so it may have cost more"
    unpriced = f" ({wording.count(savings.unpriced, 'call')} unpriced)" if savings.unpriced else ""
    if savings.cost_saved < 0:
        return f"it cost about {wording.dollars(-savings.cost_saved)} MORE, since a batch breaks the cache{unpriced}"
    return f"about {wording.dollars(savings.cost_saved)} saved, cache writes included{unpriced}"
