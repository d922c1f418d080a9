"""Remembering each thread's or task's last call, so that a wrapper can name it as the next call's parent."""

import asyncio
import hashlib
import threading
import weakref
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

NO_PARENT = "none"  # As a parent header, this makes the call a root.

_PARENT_HEADER = "x-forkmind-parent"
_PREVIOUS_HEADER = "x-forkmind-previous"


@dataclass
class _ChosenParent:
    """What `set_parent` chose. Tasks that start meanwhile share it, until any of them has its answer."""

    ref: str | None


@dataclass(frozen=True, kw_only=True)
class _LastCall:
    """The last call that one thread or task had answered."""

    owner: "weakref.ref[Any]"
    node_id: str
    request_digest: bytes
    previous_ref: str | None  # The node that it named as coming before it.


class Chain:
    """The order of one client's calls, kept apart for each thread and task."""

    def __init__(self) -> None:
        self._choice: ContextVar[_ChosenParent | None] = ContextVar("forkmind_choice", default=None)
        self._last: ContextVar[_LastCall | None] = ContextVar("forkmind_last", default=None)

    @property
    def parent_id(self) -> str | None:
        """The chosen parent, or else the last call's node."""
        if chosen := self._chosen_ref():
            return None if chosen == NO_PARENT else chosen
        last = self._own_last_call()
        return last.node_id if last else None

    def choose(self, ref: str | None) -> None:
        """Forget the last call, and make `ref` the next one's parent. None leaves that to its content."""
        self._choice.set(_ChosenParent(ref))
        self._last.set(None)

    def add_headers(self, request: Any) -> None:
        """Tell the proxy what comes before this httpx request."""
        if chosen := self._chosen_ref():
            request.headers.setdefault(_PARENT_HEADER, chosen)
        last = self._own_last_call()
        if last is None:
            return
        # The same request again is another sample of that step, and not its next step.
        is_repeat = last.request_digest == _digest(request)
        previous = last.previous_ref if is_repeat else last.node_id
        if previous:
            request.headers.setdefault(_PREVIOUS_HEADER, previous)

    def note_response(self, response: Any) -> None:
        """Make this the last call, if it succeeded. That uses up the chosen parent."""
        node_id = response.headers.get("x-forkmind-node-id")
        if not node_id:
            return
        request = response.request
        last = _LastCall(
            owner=weakref.ref(_current_task_or_thread()),
            node_id=node_id,
            request_digest=_digest(request),
            previous_ref=request.headers.get(_PARENT_HEADER) or request.headers.get(_PREVIOUS_HEADER),
        )
        self._last.set(last)
        if choice := self._choice.get():
            choice.ref = None  # For the other tasks that share it.
            self._choice.set(None)

    def _chosen_ref(self) -> str | None:
        choice = self._choice.get()
        return choice.ref if choice else None

    def _own_last_call(self) -> _LastCall | None:
        """A task inherits its creator's context variables, but must not continue its creator's chain."""
        last = self._last.get()
        if last and last.owner() is _current_task_or_thread():
            return last
        return None


def _current_task_or_thread() -> Any:
    with suppress(RuntimeError):  # No event loop is running.
        if task := asyncio.current_task():
            return task
    return threading.current_thread()


def _digest(request: Any) -> bytes:
    try:
        return hashlib.sha256(request.content).digest()
    except RuntimeError:  # An upload is a stream, and no model's turn.
        return b""
