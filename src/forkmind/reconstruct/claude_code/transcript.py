"""Reads one file of Claude Code's into calls.

Each line names the line before it, so a rewind is a second child. A compaction starts a new root.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from forkmind.reconstruct.claude_code.history import (
    TranscriptBlock,
    TranscriptReply,
    TreeEntry,
    call_ids,
    content_of,
    messages_through,
    path_back,
    possible_messages,
)
from forkmind.reconstruct.claude_code.request_log import REQUEST_LINES, LoggedRequest, RequestLog
from forkmind.reconstruct.source import Lack, SourceCall
from forkmind.reconstruct.source_file import SourceFile
from forkmind.reconstruct.spool import Spool
from forkmind.reconstruct.transcripts import UNFINISHED_REPLIES, duration_ms, is_recent, lines_of, time_of
from forkmind.wire.editing import without_fields
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text
from forkmind.wire.messages import MESSAGES

# Kinds of line that say nothing of a call.
BOOKKEEPING = (
    "api-request-route",
    "atis-latch",
    "cost-state",
    "custom-title",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "progress",
    "queue-operation",
    "summary",
    "tools-used",
)
_CONVERSATION = ("user", "assistant", "attachment", "system")
_NO_MODEL = "<synthetic>"
_REBUILT = "The messages are those of the conversation. Claude Code may have added reminders when it sent them."
_WRITTEN_EARLY = "Claude Code wrote this reply down before its stream ended, so its output tokens are unknown."


class TranscriptFile:
    """One file, which is a session's own or a subagent's. Replies that it copies from `earlier` files are no calls."""

    def __init__(self, file: SourceFile, spool: Spool, earlier: Sequence["TranscriptFile"] = ()) -> None:
        self.session_id = ""
        self.cwd = ""
        self._latest_session_id = ""
        self._file = file
        self._spool = spool
        self._log = RequestLog(spool)
        self._entries: dict[str, TreeEntry] = {}  # By the line's uuid.
        self._last_entry: TreeEntry | None = None
        self._replies: dict[tuple[str, str], TranscriptReply] = {}
        self._callers: dict[str, TranscriptReply] = {}  # By the id of each tool call.
        self._asking_session_id = ""  # That of the last line from the user.
        self._survivors: dict[str, list[TreeEntry]] = {}  # What a compaction keeps, by the uuid of the line before it.
        self._open_reply: TranscriptReply | None = None  # The last one, unless the user has spoken since.
        for line in lines_of(file):
            self._add(line)
        self.session_id = self.session_id or next(iter(self._entries), "")
        # A forked session starts with copies of its original's lines.
        own_sessions = ("", self.session_id, self._latest_session_id)
        for reply in self._replies.values():
            is_copy = reply.session_id not in own_sessions or any(reply.id in other._entries for other in earlier)
            reply.is_call = not is_copy and reply.message.load().get("model") != _NO_MODEL

    def _add(self, line: Json) -> None:
        self._latest_session_id = as_text(line.get("sessionId")) or self._latest_session_id
        self.session_id = self.session_id or self._latest_session_id
        self.cwd = self.cwd or as_text(line.get("cwd"))
        if line["type"] in REQUEST_LINES:
            self._log.add(line)
            return
        if line["type"] not in (*_CONVERSATION, *BOOKKEEPING):
            self._file.unknown(line["type"])
        uuid = as_text(line.get("uuid"))
        if uuid and uuid not in self._entries:  # A line of any kind can be a link in the chain.
            self._add_entry(uuid, line)

    def _add_entry(self, uuid: str, line: Json) -> None:
        parent_uuid = as_text(line.get("parentUuid"))
        entry = TreeEntry(parent=self._entries.get(parent_uuid), time_us=time_of(line))
        if parent_uuid and entry.parent is None:
            entry.parent = self._last_entry
            entry.follows_gap = True
        if line["type"] == "assistant":
            self._add_to_reply(uuid, entry, line)
        else:
            entry.blocks = self._spooled(_user_blocks(line))
        for block in entry.blocks:
            if caller := self._callers.get(block.answered_call):
                caller.results.setdefault(block.answered_call, block)
            elif line["type"] == "user":
                self._open_reply = None
        if line["type"] == "user":
            self._asking_session_id = as_text(line.get("sessionId"))
        self._note_survivors(as_object(as_object(line.get("compactMetadata")).get("preservedSegment")))
        for survivor in self._survivors.pop(uuid, []):
            entry = replace(survivor, parent=entry, survived_compaction=True)
        self._entries[uuid] = entry
        self._last_entry = entry

    def _add_to_reply(self, uuid: str, entry: TreeEntry, line: Json) -> None:
        if line.get("isApiErrorMessage"):
            self._file.left_out("errors that Claude Code showed in place of a reply")
            return
        message = as_object(line.get("message"))
        without_content = self._spool.put(without_fields(message, "content"))
        request_id = as_text(line.get("requestRef"))
        key = (as_text(message.get("id")) or uuid, request_id)
        if key not in self._replies:
            # Where older versions copy a turn into a fork, only its user lines keep the original's id.
            session_id = as_text(line.get("requestSessionId")) or self._asking_session_id
            self._replies[key] = TranscriptReply(
                id=uuid, follows=replace(entry), request_id=request_id, session_id=session_id, message=without_content
            )
        reply = self._replies[key]
        reply.message = without_content
        blocks = _blocks(message.get("content"))
        reply.blocks += self._spooled(blocks)
        self._callers.update(dict.fromkeys(call_ids(blocks), reply))
        reply.ended_us = entry.time_us
        entry.reply = reply
        self._open_reply = reply

    def _spooled(self, blocks: list[Json]) -> list[TranscriptBlock]:
        return [
            TranscriptBlock(content=self._spool.put(block), answered_call=as_text(block.get("tool_use_id")))
            for block in blocks
        ]

    def _note_survivors(self, segment: Json) -> None:
        """A compaction can keep the last messages. They are not written again, but count as following the summary."""
        first = self._entries.get(as_text(segment.get("headUuid")))
        survivors = []
        for entry in path_back(self._entries.get(as_text(segment.get("tailUuid")))):
            survivors.append(entry)
            if entry is first:
                self._survivors[as_text(segment.get("anchorUuid"))] = survivors[::-1]
                return

    def calls(self) -> Iterator[SourceCall]:
        for reply in self._replies.values():
            if not reply.is_call:
                continue
            message = reply.message.load()
            if reply is self._open_reply and not message.get("stop_reason") and is_recent(reply.ended_us):
                self._file.left_out(UNFINISHED_REPLIES)
            else:
                yield self._call(reply, message)

    def _call(self, reply: TranscriptReply, message: Json) -> SourceCall:
        path = list(path_back(reply.follows))
        lacks: list[Lack] = []
        notes = []
        request = self._log.request(reply.request_id, possible_messages(reply.follows))
        if request is None:
            # It counts as sent when the last line before its reply was written.
            sent_us = next((entry.time_us for entry in path[1:] if entry.time_us is not None), reply.ended_us)
            request = LoggedRequest(body={"model": message.get("model")}, headers={}, sent_us=sent_us)
            lacks += ["system", "tools", "settings"]
        if "messages" not in request.body:
            notes.append(_REBUILT)
            request.body["messages"] = messages_through(reply.follows)
            if any(entry.follows_gap for entry in path):
                lacks.append("history")
        if not message.get("usage"):
            lacks.append("usage")
        elif not message.get("stop_reason"):
            message["usage"] = without_fields(as_object(message["usage"]), "output_tokens")
            lacks.append("usage")
            notes.append(_WRITTEN_EARLY)
        if request.sent_us is None:
            lacks.append("times")
        last_answer = next((entry for entry in path if entry.reply), None)
        parent = None
        if last_answer and last_answer.reply and last_answer.reply.is_call and not last_answer.survived_compaction:
            parent = last_answer.reply.id
        return SourceCall(
            id=reply.id,
            parent=parent,
            find_parent=last_answer is not None and parent is None,
            dialect=MESSAGES,
            headers=request.headers,
            request=request.body,
            response={"type": "message", "role": "assistant", **message, "content": content_of(reply.blocks)},
            lacks=tuple(lacks),
            provider="anthropic",
            started_us=request.sent_us,
            duration_ms=duration_ms(request.sent_us, reply.ended_us),
            notes=tuple(notes),
        )


def _user_blocks(line: Json) -> list[Json]:
    """What the line adds to the history. An attachment is a reminder, or a prompt that was typed during a turn."""
    attachment = as_object(line.get("attachment"))
    if line["type"] == "user":
        return _blocks(as_object(line.get("message")).get("content"))
    if "rendered" in line:
        return [block for message in as_objects(line["rendered"]) for block in _blocks(message.get("content"))]
    if attachment.get("type") == "queued_command":
        return _blocks(attachment.get("prompt"))
    return []


def _blocks(content: object) -> list[Json]:
    if isinstance(content, str) and content:
        return [{"type": "text", "text": content}]
    return as_objects(content)
