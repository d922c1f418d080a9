"""Reads one file of Codex's into calls.

A rollout lists the items of the history as they were added. Items from the model in a row are one reply.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from forkmind.reconstruct.codex.catalog import RolloutCatalog, RolloutHeading, read_heading
from forkmind.reconstruct.codex.items import (
    after_summary,
    as_sent,
    before_last_turns,
    is_from_model,
    read_usage,
    with_aborted_calls_answered,
)
from forkmind.reconstruct.source import Lack, SourceCall
from forkmind.reconstruct.source_file import Reading, SourceFile
from forkmind.reconstruct.spool import Spool, SpooledJson, load_all
from forkmind.reconstruct.transcripts import UNFINISHED_REPLIES, duration_ms, is_recent, lines_of, peeked_lines, time_of
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text, dumps
from forkmind.wire.neutral import Message
from forkmind.wire.responses import RESPONSES

KINDS = (
    "session_meta",
    "response_item",
    "turn_context",
    "event_msg",
    "token_usage_record",
    "compacted",
    "world_state",
    "inter_agent_communication_metadata",
)
_NOTE_FOR_UNDOING = "ghost_snapshot"


@dataclass(kw_only=True, slots=True)
class _RolloutReply:
    """One reply, whose request was the first `history_length` items of `history`."""

    id: str
    history: list[SpooledJson]
    history_length: int
    parent: "_RolloutReply | None"
    model: str
    lacks_history: bool
    is_inherited: bool  # It is a call of the thread that this one was forked from.
    started_us: int | None
    ended_us: int | None = None
    output: list[SpooledJson] = field(default_factory=list)
    usage: Json | None = None


class Rollout:
    """One file, after the history that it inherits from others."""

    def __init__(self, file: SourceFile, catalog: RolloutCatalog, spool: Spool) -> None:
        self.heading: RolloutHeading | None = None
        self.started = ""  # The first line's time, as it is written.
        self._file = file
        self._spool = spool
        self._instructions = ""
        self._model = ""
        self._first_own_ordinal = 0
        self._originals: Iterator[Message] = iter(())  # The original's items that this fork may still copy.
        self._history: list[SpooledJson] = []  # Replies share it, so it is only appended to, or replaced.
        self._lacks_history = False
        self._replies: list[_RolloutReply] = []  # Without those that it inherits.
        self._parent: _RolloutReply | None = None
        self._open: _RolloutReply | None = None  # The reply that the model's next item would join.
        self._uncounted: _RolloutReply | None = None  # The reply whose usage is still to come.
        self._total_usage: object = None
        self._last_us: int | None = None
        for line in lines_of(file):
            self.started = self.started or as_text(line.get("timestamp"))
            if line["type"] not in KINDS:
                file.unknown(line["type"])
            elif line["type"] == "session_meta" and self.heading is None:
                self._start(as_object(line.get("payload")), catalog)
            else:
                self._add(line, is_inherited=self._is_copy(line))

    def _start(self, meta: Json, catalog: RolloutCatalog) -> None:
        self.heading = read_heading(meta)
        self._instructions = as_text(as_object(meta.get("base_instructions")).get("text"))
        self._first_own_ordinal = as_count(meta.get("subagent_history_start_ordinal")) or 0
        if self.heading.original_id and not self.heading.base_id and not self._first_own_ordinal:
            self._originals = _items_of(catalog.file_with_id(self.heading.original_id))
        for path, end in reversed(self._bases(self.heading, catalog).items()):
            base = SourceFile(path, Reading())  # What is wrong with it is reported when it is imported itself.
            for line in lines_of(base):
                if (as_count(line.get("ordinal")) or 0) >= end:
                    break
                self._add(line, is_inherited=True)
                self._lacks_history |= base.is_damaged

    def _is_copy(self, line: Json) -> bool:
        """Whether the next line is another thread's. Older forks do not say where their copy of the original ends."""
        if self._first_own_ordinal:
            return (as_count(line.get("ordinal")) or 0) < self._first_own_ordinal
        if not _is_sent_item(line):
            return False
        original = next(self._originals, None)
        if original and original == _meaning_of(line):
            return True
        self._originals = iter(())
        return False

    def _bases(self, heading: RolloutHeading, catalog: RolloutCatalog) -> dict[Path, int]:
        """The files that a fork or a rewind continues, newest first, each with the ordinal before which it counts."""
        bases: dict[Path, int] = {}
        end = heading.base_end
        while heading.base_id:
            path = catalog.file_with_id(heading.base_id)
            if path is None or path in bases:
                self._lacks_history = True
                break
            bases[path] = end
            heading = catalog.headings[path]
            end = min(end, heading.base_end)
        return bases

    def _add(self, line: Json, *, is_inherited: bool) -> None:
        payload = as_object(line.get("payload"))
        match line["type"], payload.get("type"):
            case "response_item", _ if not _is_sent_item(line):
                return
            case "response_item", _ if is_from_model(payload):
                self._add_output(line, is_inherited=is_inherited)
            case "response_item", _:
                self._history.append(self._spool.put(as_sent(payload)))
                self._open = None
            case "token_usage_record", _:
                self._count(payload.get("usage"), payload.get("thread_token_usage"))
            case "event_msg", "token_count":
                counts = as_object(payload.get("info"))
                self._count(counts.get("last_token_usage"), counts.get("total_token_usage"))
                return
            case "turn_context", _:
                self._model = as_text(payload.get("model")) or self._model
            case "event_msg", "task_started" | "task_complete" | "turn_aborted":
                self._open = None
                self._uncounted = None
            case "event_msg", "thread_rolled_back":
                turns = as_count(payload.get("num_turns")) or 0
                self._replace_history(before_last_turns(load_all(self._history), turns))
            case "compacted", _:
                self._compact(payload)
            case _:
                return
        self._last_us = time_of(line) or self._last_us

    def _add_output(self, line: Json, *, is_inherited: bool) -> None:
        item = as_sent(line["payload"])
        if self._open is None:
            # The request for a summary ends with an instruction that is not written down.
            is_summary = as_object(line.get("metadata")).get("compaction_output") is True
            thread_id = self.heading.thread_id if self.heading else ""
            self._open = _RolloutReply(
                id=hashlib.sha256(dumps([thread_id, line.get("timestamp"), line.get("ordinal"), item])).hexdigest(),
                history=self._history,
                history_length=len(self._history),
                parent=self._parent,
                model=self._model,
                lacks_history=self._lacks_history or self._file.is_damaged or self.heading is None or is_summary,
                is_inherited=is_inherited,
                started_us=self._last_us or time_of(line),
            )
            if not is_inherited:
                self._replies.append(self._open)
            self._parent = self._open
            self._uncounted = self._open
        spooled = self._spool.put(item)
        self._open.output.append(spooled)
        self._open.ended_us = time_of(line)
        self._history.append(spooled)

    def _count(self, usage: object, total: object) -> None:
        """Codex repeats its last counts on several lines. They are news only when the thread's total has changed."""
        if not usage or total == self._total_usage:
            return
        self._total_usage = total
        if self._uncounted:
            self._uncounted.usage = read_usage(as_object(usage))
        self._uncounted = None
        self._open = None

    def _compact(self, payload: Json) -> None:
        history = [as_sent(item) for item in as_objects(payload.get("replacement_history"))]
        self._lacks_history = not history
        self._replace_history(history or after_summary(load_all(self._history), as_text(payload.get("message"))))

    def _replace_history(self, history: list[Json]) -> None:
        self._history = [self._spool.put(item) for item in history]
        self._parent = None
        self._open = None
        self._uncounted = None

    def calls(self) -> Iterator[SourceCall]:
        for reply in self._replies:
            if reply is self._uncounted and is_recent(reply.ended_us):
                self._file.left_out(UNFINISHED_REPLIES)
            else:
                yield self._call(reply)

    def _call(self, reply: _RolloutReply) -> SourceCall:
        history = with_aborted_calls_answered(load_all(reply.history[: reply.history_length]))
        # Newer versions send both their prompt and their tools as items.
        has_tools = any(item.get("type") == "additional_tools" for item in history)
        request: Json = {"model": reply.model} if reply.model else {}
        if self._instructions and not has_tools:
            request["instructions"] = self._instructions
        is_lacking: dict[Lack, bool] = {
            "system": not has_tools and not self._instructions,
            "tools": not has_tools,
            "model": not reply.model,
            "settings": True,
            "history": reply.lacks_history,
            "usage": reply.usage is None,
            "times": reply.started_us is None,
        }
        parent = reply.parent.id if reply.parent and not reply.parent.is_inherited else None
        return SourceCall(
            id=reply.id,
            parent=parent,
            find_parent=parent is None and any(map(is_from_model, history)),
            dialect=RESPONSES,
            request={**request, "input": history, "store": False},
            response={
                "object": "response",
                "model": reply.model or None,
                "status": "completed",
                "output": load_all(reply.output),
                "usage": reply.usage,
            },
            lacks=tuple(lack for lack, is_true in is_lacking.items() if is_true),
            provider="openai",
            started_us=reply.started_us,
            duration_ms=duration_ms(reply.started_us, reply.ended_us),
        )


def _is_sent_item(line: Json) -> bool:
    return line["type"] == "response_item" and as_object(line.get("payload")).get("type") != _NOTE_FOR_UNDOING


def _meaning_of(line: Json) -> Message:
    """An item in neutral form. Another version of Codex may copy it with other ids and fields."""
    return RESPONSES.reader.message(as_sent(as_object(line.get("payload"))))


def _items_of(path: Path | None) -> Iterator[Message]:
    lines = peeked_lines(path) if path else ()
    return (_meaning_of(line) for line in lines if _is_sent_item(line))
