"""What `forkmind run` says of a run with no model call: what it saw instead, and what to try."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from forkmind.cli.render import wording

if TYPE_CHECKING:
    from forkmind.history.read.other_call_listing import OtherCall

_SHOWN = 3  # Of each kind of request.
_LONGEST_NAME = 100


def explain_empty_run(
    other_calls: Sequence["OtherCall"], relayed: Counter[str], *, http: bool, exit_code: int | None
) -> list[str]:
    """The lines that follow the news that a run made no model call."""
    to_providers = Counter(
        f"{call.method} {urlsplit(call.target).path}" for call in other_calls if call.kind == "provider"
    )
    to_web = Counter(urlsplit(call.target).netloc for call in other_calls if call.kind == "web")
    lines = []
    if to_providers:
        lines.append(f"It recorded {wording.count(to_providers.total(), 'other call')}: {_listed(to_providers)}.")
    if to_web:
        lines.append(f"It recorded {wording.count(to_web.total(), 'web request')}, to {_listed(to_web)}.")
    if relayed:
        lines.append(f"It relayed these without recording them: {_listed(relayed)}.")
    if not lines:
        lines.append("No request for a provider or the web reached it." if http else "No request reached its proxy.")

    if exit_code:
        lines.append(f"The program exited with code {exit_code}, perhaps before its first call. See its own output.")
    if to_web or relayed:
        lines.append("If a model's call is among them, ForkMind does not know its API. Try an OpenAI-compatible one.")
    if http:
        lines.append(
            "If a call is missing, check that its client reads HTTPS_PROXY, and that its host is not excluded."
        )
    else:
        lines.append(
            "If a call is missing, its client has a base URL in its code, or reads none of the variables that "
            "`run` sets. --http records such calls."
        )
    return lines


def _listed(counts: Counter[str]) -> str:
    """The commonest names, each with its count if that is over one."""
    shown = []
    for name, count in counts.most_common(_SHOWN):
        times = f" ({count:,} times)" if count > 1 else ""
        shown.append(name[:_LONGEST_NAME] + times)
    if len(counts) > _SHOWN:
        shown.append("and more")
    return ", ".join(shown)
