"""What tells one scenario from another. A recorded scenario and a test's file give the same traits."""

import hashlib
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from forkmind.regression.long_texts import with_texts
from forkmind.regression.model import Step
from forkmind.timetravel.compare.tasks import task_of
from forkmind.wire.neutral import Media, Message, ToolResult, describe, paragraphs_of


@dataclass(frozen=True, kw_only=True, order=True)
class Traits:
    """What a scenario's user said, under which system prompt. Nothing in it is the model's wording."""

    opening: str  # The first request's first turn of the user.
    turns: tuple[str, ...]  # All of the user's, as the last request has them.
    prompt: str
    results: str  # A digest of the tools' results.

    @staticmethod
    def of(steps: Sequence[Step]) -> "Traits":
        first = messages_of(steps[0])
        last = messages_of(steps[-1])
        prompts = [paragraphs_of(message.parts) for message in first if message.role == "system"]
        results = [describe(part) for message in last for part in message.parts if isinstance(part, ToolResult)]
        return Traits(
            opening=next(iter(_turns(first)), ""),
            turns=_turns(last),
            prompt=sys.intern("\n".join(prompts)),  # Most scenarios share theirs.
            results=_digest("\n".join(results)),
        )

    def words(self) -> list[str]:
        """The words of the turns and then of the prompt, each once."""
        return list(dict.fromkeys([*words_in(" ".join(self.turns)), *words_in(self.prompt)]))


def messages_of(step: Step) -> list[Message]:
    return step.dialect.messages(with_texts(step.request))


def _turns(messages: list[Message]) -> tuple[str, ...]:
    """The user's turns. An attachment is written as the start of its digest."""
    turns = []
    for message in messages:
        if message.role == "user":
            attachments = [_digest(part.url)[:8] for part in message.parts if isinstance(part, Media)]
            turns.append(" ".join([task_of([message]), *attachments]).strip())
    return tuple(filter(None, turns))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def words_in(text: str) -> list[str]:
    """A text's words in lower case. Unlike `\\w`, this keeps the marks that Hindi or Thai write their vowels with."""
    text = unicodedata.normalize("NFC", text.lower())
    replacements = {ord(character): " " for character in set(text) if unicodedata.category(character)[0] not in "LMN"}
    return text.translate(replacements | {ord("'"): "", ord("\N{RIGHT SINGLE QUOTATION MARK}"): ""}).split()


class WordCounts:
    """Counts in how many of a group's scenarios each word is."""

    def __init__(self, group: Sequence[Traits]) -> None:
        self._size = len(group)
        self._counts = Counter(word for traits in group for word in traits.words())

    def unique(self, traits: Traits) -> list[str]:
        """Its words that no other of the group has."""
        return [word for word in traits.words() if self._counts[word] == 1]

    def uncommon(self, traits: Traits) -> list[str]:
        """Its words that some other of the group lacks, such as those that were filled into a template."""
        return [word for word in traits.words() if self._counts[word] < self._size]
