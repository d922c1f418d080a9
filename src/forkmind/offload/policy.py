"""Turns what the user asked for into the policy for one model."""

from collections.abc import Sequence

from forkmind.errors import InputError
from forkmind.history.records import OffloadOptions
from forkmind.offload.batches import WINDOW_SHARE, Policy
from forkmind.providers.prices import context_window
from forkmind.settings import Settings

_MOST_TOKENS = 1_000_000_000


def offload_options(
    settings: Settings, wanted: bool, at_tokens: int | None, keep_tools: Sequence[str]
) -> OffloadOptions | None:
    """Check a surface's arguments, and add the settings. None means that offloading is off."""
    if at_tokens is not None and (type(at_tokens) is not int or not 0 < at_tokens <= _MOST_TOKENS):
        raise InputError(
            f"{at_tokens!r} is not a size to offload at. Give a whole number of tokens from 1 to {_MOST_TOKENS:,}.",
            options=("offload_at",),
        )
    if not isinstance(wanted, bool):
        raise InputError("Offloading is either on or off. Give the size to offload at apart.", options=("offload_at",))
    names = [keep_tools] if isinstance(keep_tools, str) else keep_tools
    if wanted or at_tokens:
        return OffloadOptions(at_tokens=at_tokens, keep_tools=tuple(sorted({*settings.offload_keep, *names})))
    if names:
        raise InputError("Tools to keep are named, but nothing is offloaded. Turn offloading on.", options=("offload",))
    return None


def window_of(settings: Settings, provider: str, upstream: str, model: str | None) -> int | None:
    """A model's window in tokens: the one that the user has set, or else the listed one."""
    if not model:
        return None
    return settings.chat.context_tokens.get(model) or context_window(provider, upstream, model)


def policy_for(
    settings: Settings, options: OffloadOptions, provider: str, upstream: str, model: str | None
) -> Policy | None:
    """The policy for calls to this model. None if it depends on a window that is not known."""
    window = window_of(settings, provider, upstream, model)
    if options.at_tokens:
        return Policy(at_tokens=options.at_tokens, keep_tools=options.keep_tools, window=window)
    if window:
        return Policy(at_tokens=int(window * WINDOW_SHARE), keep_tools=options.keep_tools, window=window)
    return None
