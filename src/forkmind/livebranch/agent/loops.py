"""asyncio event loops across a fork. A child needs a poller and a wake-up pair of its own."""

import signal
import socket
import sys
from typing import Any

from forkmind.livebranch.agent.descriptors import put_at
from forkmind.livebranch.agent.heap import instances_of
from forkmind.livebranch.agent.link import BranchError


def running_loop() -> Any:
    """Return this thread's running event loop, or None. Raises BranchError for one that is not asyncio's own."""
    asyncio = sys.modules.get("asyncio")
    if not asyncio:
        return None
    loop = asyncio._get_running_loop()
    if loop and not isinstance(loop, asyncio.selector_events.BaseSelectorEventLoop):
        raise BranchError(f"The event loop is {type(loop).__module__}'s, which cannot be forked. Use asyncio's own.")
    return loop


def open_loops(running: Any, poller_count: int) -> list[Any]:
    """Return the loops that a child must renew. The heap is searched only if there may be more than the running one."""
    known_loops = [running] if running else []
    asyncio = sys.modules.get("asyncio")
    may_have_others = poller_count > len(known_loops) or sys.platform != "linux"
    if asyncio and may_have_others:
        return [loop for loop in instances_of(asyncio.selector_events.BaseSelectorEventLoop) if not loop.is_closed()]
    return known_loops


def renew(loops: list[Any], running: Any) -> None:
    """Give each loop a new wake-up pair and a new selector, in a child."""
    for loop in loops:
        for new, old in zip(socket.socketpair(), (loop._ssock, loop._csock), strict=True):
            new.setblocking(False)
            put_at(new.detach(), old.fileno())
        # The old selector is kept, since closing it would close a number that macOS has since given to another.
        loop._inherited_selector = loop._selector
        loop._selector = type(loop._selector)()
        for key in loop._inherited_selector.get_map().values():
            loop._selector.register(key.fileobj, key.events, key.data)
        if loop._signal_handlers:
            signal.set_wakeup_fd(loop._csock.fileno())
    if running:
        sys.modules["asyncio"]._set_running_loop(running)
