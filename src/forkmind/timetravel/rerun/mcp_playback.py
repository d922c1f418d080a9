"""Answers a rerun's calls to wrapped MCP servers from the recording."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from forkmind.capture.launch.mcp_recorder import McpRecorder
from forkmind.capture.other_cassette import OtherCassette
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta, RecordedOtherCall
from forkmind.history.read.other_calls import other_calls_of
from forkmind.timetravel.matching.volatile_shapes import proposed_masks
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.rerun.redacted_runs import secret_masking
from forkmind.timetravel.rerun.remedies import ToolMiss
from forkmind.timetravel.volatile_text import TextMasker
from forkmind.wire import jsontext

_SERVER_ERROR = -32000  # The first code that JSON-RPC leaves to servers.
_MOST_COMPARED = 20  # Of the recorded calls, with one that missed.


class McpPlayback(McpRecorder):
    """Serves a call that has the same server, tool and arguments as a recorded one.

    A miss is refused when offline, and else goes to the server. That call may change what the server would answer,
    so the same server's later calls go to it too.
    """

    def __init__(
        self,
        recorded: Sequence[RecordedOtherCall],
        masker: TextMasker,
        *,
        offline: bool,
        live_from: int | None,
        on_refusal: Callable[[bytes], None],
    ) -> None:
        """Calls go to the servers once the step `live_from` has begun. `on_refusal` gets each refused call's key."""
        super().__init__()
        self.sent = 0
        self.refusals: list[str] = []  # Why each refused call was refused.
        self.misses: list[ToolMiss] = []
        self._live_from = live_from
        self._masker = masker
        self._offline = offline
        self._on_refusal = on_refusal
        self._live_servers: set[str] = set()
        self.cassette = OtherCassette(recorded, lambda call: self._key(call.meta, call.request()))

    def answer(self, call: NewOtherCall) -> bytes | None:
        meta = call.meta
        if self._is_live(meta):
            self.sent += 1
            return None
        key = self._key(meta, call.request)
        if recorded := self.cassette.claim(key):
            meta.served_from = recorded.meta.id
            return recorded.response()
        self._propose_masks(call)
        if not self._offline:
            self._live_servers.add(meta.upstream)
            self.sent += 1
            return None

        reason = self._why_missed(meta)
        meta.unsent = True
        self.refusals.append(reason)
        self._on_refusal(key)
        return jsontext.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": _SERVER_ERROR, "message": reason}})

    def _is_live(self, meta: OtherCallMeta) -> bool:
        if meta.upstream in self._live_servers:
            return True
        return self._live_from is not None and (self._live_from == 1 or meta.after_step >= self._live_from)

    def _propose_masks(self, call: NewOtherCall) -> None:
        """Note the masks with which a recorded call would have been served, if only a clock or an id differs."""
        meta = call.meta
        same_tool = [
            old for old in self.cassette.unused if (old.meta.upstream, old.meta.path) == (meta.upstream, meta.path)
        ]
        new = self._compared(meta, call.request)
        proposals = (proposed_masks(self._compared(old.meta, old.request()), new) for old in same_tool[:_MOST_COMPARED])
        self.misses.append(ToolMiss(name="An MCP call", masks=next(filter(None, proposals), [])))

    def _key(self, meta: OtherCallMeta, request: bytes) -> bytes:
        return json.dumps(self._compared(meta, request), sort_keys=True).encode()

    def _compared(self, meta: OtherCallMeta, request: bytes) -> jsontext.Json:
        """All that counts of a call."""
        return {"server": meta.upstream, "method": meta.method, "params": self._masked(jsontext.loads(request))}

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._masked(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        return self._masker.mask(value, is_system=False) if isinstance(value, str) else value

    def _why_missed(self, meta: OtherCallMeta) -> str:
        if all(call.meta.upstream != meta.upstream for call in self.cassette.calls):
            return (
                f"The run has no recorded call to an MCP server named {meta.upstream!r}, and the rerun is offline. "
                "If the server's command varies, give its wrapper a name. Then record the run again."
            )
        return (
            f"The run has no unused answer of the MCP server {meta.upstream!r} to {meta.path or meta.method!r} "
            "with these arguments, and the rerun is offline. Rerun online, or record the run again."
        )


def mcp_playback_for(plan: RerunPlan, folder: Path, on_refusal: Callable[[bytes], None]) -> McpPlayback:
    """The playback of one execution, whose program sees itself in `folder`."""
    recorded = other_calls_of(plan.database, plan.recorded.id, "mcp")
    folders = [plan.recorded.cwd, str(folder)]
    masker = TextMasker(
        patterns=plan.masks.text,
        received=plan.masks.received,
        folders=folders,
        start_times_us=[],
        rewrite=secret_masking(plan),
    )
    return McpPlayback(recorded, masker, offline=plan.options.offline, live_from=plan.live_from, on_refusal=on_refusal)
