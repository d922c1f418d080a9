"""Hooks: how a rerun, a hint or a test steps into the calls that pass a proxy.

A proxy has a list of hooks. Each step runs on the proxy's event loop, through the list in order, so a hook sees
what those before it did to the call.
"""

from forkmind.capture.call import Call
from forkmind.capture.other_call import OtherCall
from forkmind.history.records import NewAttempt


class Hook:
    """A hook that does nothing. Subclasses override the steps that they need."""

    async def before_send(self, call: Call) -> None:
        """Edit the call, send it elsewhere or answer it. A ForkMindError refuses it, and nothing is recorded.

        If `call.answer` is set already, an earlier hook has answered and the call will not go upstream.
        """

    async def after_placing(self, call: Call, attempt: NewAttempt) -> None:
        """Learn the call's node and attempt, before it is sent. A client may go on from a reply before its commit."""

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        """Learn how the call ended. The client gets the reply's last bytes only afterwards.

        Every hook hears this once for every call. `attempt` is None if the call was refused before it had one.
        It is too late to refuse the call, so this must not raise.
        """

    async def before_other(self, call: OtherCall) -> None:
        """Answer an other call to a provider, or label it. A ForkMindError refuses it, and nothing is recorded."""

    async def after_other(self, call: OtherCall) -> None:
        """Learn how an other call ended, as `after_commit` does for a turn. This must not raise."""

    async def before_passing(self, method: str, path: str) -> None:
        """See a request that is relayed unrecorded, such as an upload. A ForkMindError refuses it."""
