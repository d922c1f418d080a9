"""Recorded other calls, ready to be served again: each to a request with the same key, and equal ones in order."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable

from forkmind.history.other_calls import RecordedOtherCall
from forkmind.providers.answer import ReadyAnswer
from forkmind.wire.encoding import decode_if_possible


class OtherCassette:
    """The other calls that one execution of a program can be answered from. It belongs to one thread."""

    def __init__(self, calls: Iterable[RecordedOtherCall], key_of: Callable[[RecordedOtherCall], Hashable]) -> None:
        """`key_of` reduces a recorded call to what a request must equal. Calls without an answer are left out."""
        self.calls = [call for call in calls if call.meta.has_answer]
        self.served = 0
        self._unused_by_key: dict[Hashable, deque[RecordedOtherCall]] = {}
        self._last_by_key: dict[Hashable, RecordedOtherCall] = {}
        self._used: set[RecordedOtherCall] = set()
        for call in self.calls:
            self._unused_by_key.setdefault(key_of(call), deque()).append(call)

    @property
    def unused(self) -> list[RecordedOtherCall]:
        """The calls whose answers have not been given, in their recorded order."""
        return [call for call in self.calls if call not in self._used]

    def holds(self, key: Hashable) -> bool:
        """Whether some recorded call has this key, used or not."""
        return key in self._unused_by_key

    def claim(self, key: Hashable, *, repeatable: bool = False, upstream: str = "") -> RecordedOtherCall | None:
        """The next recorded call with this key, those of `upstream` first.

        Once all are used, a `repeatable` request gets the last one again.
        """
        if unused := self._unused_by_key.get(key):
            call = next((call for call in unused if call.meta.upstream == upstream), unused[0])
            unused.remove(call)
            self._last_by_key[key] = call
            self._used.add(call)
        elif repeatable and key in self._last_by_key:
            call = self._last_by_key[key]
        else:
            return None
        self.served += 1
        return call


def answer_of(call: RecordedOtherCall, accept_encoding: str) -> ReadyAnswer:
    """The recorded HTTP response. It is decoded for a client that does not accept its encoding."""
    meta = call.meta
    body = call.response()
    headers = dict(meta.response_headers)
    if headers.get("content-encoding", "identity") not in f"{accept_encoding} identity":
        body = decode_if_possible(body, headers.pop("content-encoding"))
    status = meta.status or 200
    if status >= 400 and meta.kind == "provider":  # The client's retry is answered at once too.
        headers.pop("retry-after", None)
        headers["retry-after-ms"] = "1"
    return ReadyAnswer(status, list(headers.items()), [body], cut=meta.ending in ("cut", "hangup"))
