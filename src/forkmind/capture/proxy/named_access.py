"""What the proxy holds a named token to: its role while it makes a call, and its life while a request lasts."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from forkmind.access.roles import User
from forkmind.capture.proxy.asgi import Receive
from forkmind.capture.proxy.routing import Router
from forkmind.capture.proxy.token_auth import Admission
from forkmind.capture.proxy.uvicorn_patches import cut_connection
from forkmind.history.requests import ID_LENGTH
from forkmind.providers.credentials import UPSTREAM_HEADER
from forkmind.providers.registry import Provider

_CHECK_EVERY_S = 0.5
_PARENT_HEADERS = ("x-forkmind-parent", "x-forkmind-previous")
_OWN_PARENT = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}|(?i:none)|")  # What a client knows without reading the history.


def check_call(user: User, headers: Mapping[str, str], provider: Provider, router: Router) -> None:
    """Refuse what would let a user who may not read the history find out about it."""
    if user.may_act_as("member"):
        return
    # A node's id follows from its parent's, so the reply would tell whether a tag, a run or a prefix names something.
    for name in _PARENT_HEADERS:
        if not _OWN_PARENT.fullmatch(headers.get(name, "")):
            user.require("member", f"Anything but a node's whole id in {name}")
    # On loopback a server calls any upstream, and one of those may be another ForkMind with the same history.
    if headers.get(UPSTREAM_HEADER) and not router.is_for_sharing(provider):
        user.require("member", "An upstream that is not one of this server's providers")


@contextmanager
def cut_when_ended(admission: Admission, receive: Receive) -> Iterator[None]:
    """Close the request's connection if its token ends during the block.

    To the rest of the server that is a client who hung up. So streams end, and a call is closed upstream and recorded.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        if admission.is_valid():
            timer = loop.call_later(_CHECK_EVERY_S, check)
        else:
            cut_connection(receive)

    timer = loop.call_later(_CHECK_EVERY_S, check)
    try:
        yield
    finally:
        timer.cancel()
