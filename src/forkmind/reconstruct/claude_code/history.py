"""The tree that a Claude Code transcript's lines form, and the messages on a path through it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from forkmind.reconstruct.spool import SpooledJson
from forkmind.wire.jsontext import Json, as_text


class TranscriptBlock(NamedTuple):
    """One block of a message."""

    content: SpooledJson
    answered_call: str  # The id of the call whose result it is. It is empty for any other block.


@dataclass(kw_only=True, eq=False, slots=True)
class TranscriptReply:
    """One reply. Each of its blocks has a line of its own, which repeats the reply's id and usage."""

    id: str
    follows: "TreeEntry"  # The place of its first line in the tree, without that line's content.
    request_id: str
    session_id: str
    message: SpooledJson  # That of the last line, whose usage is final, without its content.
    is_call: bool = True  # Neither words that Claude Code put into the model's mouth, nor a copy from elsewhere.
    blocks: list[TranscriptBlock] = field(default_factory=list)
    results: dict[str, TranscriptBlock] = field(default_factory=dict)  # By the id of the call, as they came.
    ended_us: int | None = None


@dataclass(kw_only=True, eq=False, slots=True)
class TreeEntry:
    """A line in the tree: a part of a reply, blocks from the user's side, or neither."""

    parent: "TreeEntry | None"
    time_us: int | None
    reply: TranscriptReply | None = None
    blocks: list[TranscriptBlock] = field(default_factory=list)
    follows_gap: bool = False  # Its real parent is not in the file.
    survived_compaction: bool = False


def path_back(entry: TreeEntry | None) -> Iterator[TreeEntry]:
    """The entry, and then those before it."""
    while entry is not None:
        yield entry
        entry = entry.parent


def messages_through(last: TreeEntry) -> list[Json]:
    """The history that ends with this entry.

    The result of a parallel call hangs from its own call's line, so a path misses some. The reply has them all.
    """
    path = list(path_back(last))[::-1]
    results_on_path = {block.answered_call: block for entry in path for block in entry.blocks}
    messages: list[Json] = []
    replies: set[TranscriptReply] = set()
    answered: set[str] = set()
    for entry in path:
        if entry.reply is None:
            _add(messages, "user", [block for block in entry.blocks if block.answered_call not in answered])
        elif entry.reply not in replies:
            replies.add(entry.reply)
            results = entry.reply.results
            _add(messages, "assistant", entry.reply.blocks)
            _add(messages, "user", [results_on_path.get(call_id, result) for call_id, result in results.items()])
            answered.update(results)
    return messages


def possible_messages(last: TreeEntry) -> Iterator[Json]:
    """Each form in which a part of this history may have been sent as a message, latest first."""
    for entry in path_back(last):
        if entry.reply:
            results = entry.reply.results
            content = content_of(entry.reply.blocks)
            in_order_of_calls = [results[call_id] for call_id in call_ids(content) if call_id in results]
            yield {"role": "user", "content": content_of(results.values())}
            yield {"role": "user", "content": content_of(in_order_of_calls)}
            yield {"role": "assistant", "content": content}
        elif entry.blocks:
            content = content_of(entry.blocks)
            yield {"role": "user", "content": content}
            if text := as_text(content[0].get("text")):
                yield {"role": "user", "content": text}


def content_of(blocks: Iterable[TranscriptBlock]) -> list[Json]:
    return [block.content.load() for block in blocks]


def call_ids(blocks: list[Json]) -> list[str]:
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    return [call_id for call in calls if (call_id := as_text(call.get("id")))]


def _add(messages: list[Json], role: str, blocks: list[TranscriptBlock]) -> None:
    """Lines of one role in a row are sent as one message."""
    if messages and messages[-1]["role"] == role:
        messages[-1]["content"] += content_of(blocks)
    elif blocks:
        messages.append({"role": role, "content": content_of(blocks)})
