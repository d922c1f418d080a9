"""Recognising Claude Code and Codex, and masking the text that they write differently in every run.

A client is recognised from the request's body, since a recording keeps no user agent. Each mask is tied to the place
where the client writes that text. The same words from a user or from an ordinary tool still count.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from forkmind.timetravel.volatile_text import DATE_IN_WORDS, DATE_LABEL, MASK
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DATE = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}|{DATE_IN_WORDS}"


class CodingAgent:
    """A client that writes text of its own into requests. This one masks nothing, and subclasses know one client."""

    def wrote(self, fields: Json) -> bool:
        """Whether a request with these fields, which are all but its messages, came from this client."""
        return False

    def mask_system_text(self, text: str) -> str:
        return text

    def mask_user_text(self, text: str) -> str:
        return text

    def mask_result_text(self, tool: str, text: str) -> str:
        return text

    def mask_system_field(self, system: Any) -> Any:
        return _with_texts_masked(system, self.mask_system_text)

    def mask_message(self, dialect: Dialect, message: Json, role: str, tools: Mapping[str, str]) -> None:
        """Mask one message in place. `tools` has the tool's name for each call id that the message answers."""
        for slot in dialect.editor.results([message]):
            tool = tools.get(as_text(slot.call_id), "")
            if slot.content_field in slot.result:
                content = slot.result[slot.content_field]
                slot.result[slot.content_field] = self._masked_result(tool, content)
        if "content" not in message:
            return
        if role == "system":
            message["content"] = _with_texts_masked(message["content"], self.mask_system_text)
        elif role == "user":
            message["content"] = _with_texts_masked(message["content"], self.mask_user_text)

    def _masked_result(self, tool: str, content: Any) -> Any:
        return _with_texts_masked(content, partial(self.mask_result_text, tool))


class ClaudeCode(CodingAgent):
    """Claude Code, and programs on the Claude Agent SDK."""

    _OPENINGS = ("x-anthropic-billing-header:", "You are Claude Code,", "You are a Claude agent, built on Anthropic's")
    _SUBAGENT_TOOLS = ("Agent", "Task")

    _DATE_OR_FOLDER = re.compile(rf"({DATE_LABEL})(?:{_DATE})|([Ww]orking directory: )\S+")
    # A reminder also quotes the user's files, so only a line that opens with the label is taken for the client's.
    _DATE_OR_FOLDER_LINE = re.compile(
        rf"^({DATE_LABEL})(?:{_DATE})|^((?: - Primary w|W)orking directory: )\S+$", re.MULTILINE
    )
    _OPENING_REMINDERS = re.compile(r"\A(?:<system-reminder>.*?</system-reminder>\s*)+", re.DOTALL)
    _TRANSCRIPT = re.compile(rf"(read the full transcript at: ).{{0,255}}/projects/[^\s/]+/{_UUID}(?=\.jsonl)")
    _SUBAGENT_ID = re.compile(r"^agentId: ([\w-]+)|\b(a[0-9a-f]{16})\b.{0,255}\n<usage>", re.MULTILINE)
    _SUBAGENT_DURATION = re.compile(r"(<usage>[^<]*duration_ms: )[0-9]+")

    def wrote(self, fields: Json) -> bool:
        blocks = as_objects(fields.get("system"))
        return any(as_text(block.get("text")).startswith(self._OPENINGS) for block in blocks)

    def mask_system_text(self, text: str) -> str:
        return self._DATE_OR_FOLDER.sub(_mask_after_label, text)

    def mask_user_text(self, text: str) -> str:
        """Mask the reminders before what the user typed, and the transcript's path in a summary of the history."""
        text = self._OPENING_REMINDERS.sub(self._mask_reminders, text)
        return self._TRANSCRIPT.sub(_mask_after_label, text)

    def mask_result_text(self, tool: str, text: str) -> str:
        """Mask a subagent's id and how long it took, which follow its report."""
        if tool not in self._SUBAGENT_TOOLS:
            return text
        if found := self._SUBAGENT_ID.findall(text):
            subagent_id = "".join(found[-1])
            text = re.sub(rf"\b{re.escape(subagent_id)}\b", MASK, text)
        return self._SUBAGENT_DURATION.sub(_mask_after_label, text)

    def _mask_reminders(self, reminders: re.Match[str]) -> str:
        return self._DATE_OR_FOLDER_LINE.sub(_mask_after_label, reminders[0])


class Codex(CodingAgent):
    """OpenAI's Codex."""

    _COMMAND_TOOLS = ("exec_command", "write_stdin")

    _OPENING = re.compile(r"You are (?:Codex\b|.{0,80} running in the Codex CLI)")
    _ENVIRONMENT = re.compile(r"\A<environment_context>.*?</environment_context>(?=\s*\Z)", re.DOTALL)
    _DATE_OR_FOLDER = re.compile(r"(<current_date>|<cwd>)[^<]*")
    _CHUNK_HEADING = re.compile(r"\A(Chunk ID: )\w+\nWall time: [0-9.]+(?= seconds\n)")
    _TIME_HEADING = re.compile(
        r"\A((?:Exit code: .*\n|Script .*\n)?Wall time:? )[0-9.]+(?= seconds\n(?:.*\n){0,3}Output:)"
    )

    def wrote(self, fields: Json) -> bool:
        if any(name.startswith("x-codex-") for name in as_object(fields.get("client_metadata"))):
            return True
        return self._OPENING.match(as_text(fields.get("instructions"))) is not None  # Older ones send no metadata.

    def mask_user_text(self, text: str) -> str:
        """Mask the date and the folder in the text that describes the environment, and holds nothing else."""
        return self._ENVIRONMENT.sub(self._mask_environment, text)

    def mask_result_text(self, tool: str, text: str) -> str:
        """Mask the heading that Codex puts above a tool's output."""
        if tool in self._COMMAND_TOOLS:
            text = self._CHUNK_HEADING.sub(_mask_after_label, text)
        return self._TIME_HEADING.sub(_mask_after_label, text)

    def _masked_result(self, tool: str, content: Any) -> Any:
        if isinstance(content, list):  # Only the first part has the heading. The rest is the tool's own.
            return [*super()._masked_result(tool, content[:1]), *content[1:]]
        return super()._masked_result(tool, content)

    def _mask_environment(self, environment: re.Match[str]) -> str:
        return self._DATE_OR_FOLDER.sub(_mask_after_label, environment[0])


_CODING_AGENTS = (ClaudeCode(), Codex())


def coding_agent_of(fields: Json) -> CodingAgent | None:
    """The client that wrote a request with these fields. None for any other program."""
    return next((agent for agent in _CODING_AGENTS if agent.wrote(fields)), None)


def _with_texts_masked(content: Any, mask: Callable[[str], str]) -> Any:
    """Content is one text, or a list of blocks of which some hold a text."""
    if isinstance(content, str):
        return mask(content)
    if not isinstance(content, list):
        return content
    blocks = []
    for block in content:
        text = as_object(block).get("text")
        blocks.append({**block, "text": mask(text)} if isinstance(text, str) else block)
    return blocks


def _mask_after_label(match: re.Match[str]) -> str:
    """The pattern's groups are its labels, which are kept."""
    label = "".join(match.groups(default=""))
    return label + MASK
