"""How a file says which messages a request has from an earlier one.

Most requests start with the earlier one's messages. A client that drops old screenshots, or rewrites its system
prompt, also keeps stretches of them after the first change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated, Any

from msgspec import Meta

from forkmind.history.models import Strict
from forkmind.regression.long_texts import dumps_whole

_WORTH_KEEPING_BYTES = 300  # A shorter stretch reads better in place.


class Stretch(Strict, frozen=True, kw_only=True):
    """`count` messages from index `start` of the earlier request, which stand at index `at` of this one."""

    start: Annotated[int, Meta(ge=0)]
    count: Annotated[int, Meta(ge=1)]
    at: Annotated[int, Meta(ge=0)]


@dataclass(frozen=True, kw_only=True)
class KeptMessages:
    """A request's messages: how many `opening` ones an earlier request has too, later `stretches`, and the `new`."""

    opening: int
    stretches: list[Stretch]
    new: list[Any]

    @staticmethod
    def between(earlier: list[Any], messages: list[Any]) -> "KeptMessages":
        """Compare two lists of messages from one `RequestPool`."""
        opening = shared_length(earlier, messages)
        starts = {id(earlier[index]): index for index in reversed(range(opening, len(earlier)))}
        spare = len(earlier) - opening
        stretches = []
        new = []
        at = opening
        while at < len(messages):
            start = starts.get(id(messages[at]))
            count = 0 if start is None else shared_length(earlier[start : start + spare], messages[at:])
            found = messages[at : at + max(count, 1)]
            if start is not None and count and _is_worth_keeping(found):
                stretches.append(Stretch(start=start, count=count, at=at))
                spare -= count
            else:
                new += found
            at += len(found)
        return KeptMessages(opening=opening, stretches=stretches, new=new)

    def joined(self, earlier: list[Any]) -> list[Any]:
        """Return all the messages. Raises ValueError if a stretch does not fit."""
        # Otherwise a small file could double its messages with each request.
        if self.opening + sum(stretch.count for stretch in self.stretches) > len(earlier):
            raise ValueError("keeps more messages than the earlier request has")
        messages = earlier[: self.opening] + self.new
        end = self.opening
        for stretch in self.stretches:
            if stretch.start + stretch.count > len(earlier):
                raise ValueError("reaches past the earlier request's last message")
            if not end <= stretch.at <= len(messages):
                raise ValueError("has an `at` that is out of order, or past this request's last message")
            messages[stretch.at : stretch.at] = earlier[stretch.start : stretch.start + stretch.count]
            end = stretch.at + stretch.count
        return messages


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """Count the opening messages that are the same objects in both."""
    for index, (message, other) in enumerate(zip(first, second, strict=False)):
        if message is not other:
            return index
    return min(len(first), len(second))


def _is_worth_keeping(messages: list[Any]) -> bool:
    sizes = (len(dumps_whole(message)) for message in messages)
    return any(total >= _WORTH_KEEPING_BYTES for total in accumulate(sizes))
