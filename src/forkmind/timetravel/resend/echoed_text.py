"""What a client did to a reply's text when it sent it back, so that the same can be done to another reply's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_THOUGHT = re.compile(r"<think>\s*(.*?)\s*</think>\s*", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class EchoedText:
    """Which of the texts that a client sent hold the reply's, and what the client put around it."""

    indexes: list[int]
    thoughts: list[str]  # The `<think>` blocks among them.
    before: str
    after: str
    reworded: str | None  # What the client sent, if that is not the reply's own text.


def find_text(reply: Sequence[str], sent: Sequence[str]) -> EchoedText:
    """Look for the reply's texts, in order, in those that the client sent."""
    answers = [answer for text in reply if (answer := without_thoughts(text).strip())]
    remaining = [without_thoughts(text) for text in sent]
    indexes = [index for index, text in enumerate(sent) if text != remaining[index] and not remaining[index].strip()]
    found: list[int] = []
    before = ""
    for answer in answers:
        for index in range(found[-1] if found else 0, len(sent)):
            if answer in remaining[index]:
                ahead, _, remaining[index] = remaining[index].partition(answer)
                before = before if found else ahead
                found.append(index)
                break

    after = remaining[found[-1]] if found else ""
    reworded = None
    others = [index for index in range(len(sent)) if index not in indexes]
    if others and not found:
        first = others[0]
        if answers:
            found, reworded = [first], remaining[first]
        elif sent[first] != remaining[first]:  # The reply's thoughts, and then the client's own words.
            found, after = [first], remaining[first]
    indexes = sorted({*indexes, *found})
    return EchoedText(
        indexes=indexes,
        thoughts=[match[0] for index in indexes for match in _THOUGHT.finditer(sent[index])],
        before=before if before.strip() else "",
        after=after if after.strip() else "",
        reworded=reworded,
    )


def texts_to_send(echo: EchoedText, old: Sequence[str], new: Sequence[str], reasoning: str) -> list[str]:
    """The new reply's texts as the client would have sent them. There is one for each, and at least one."""
    texts = list(new) or [""]
    if echo.reworded is not None and list(old) == list(new):
        texts = [echo.reworded] + [""] * (len(texts) - 1)
    if echo.indexes and not echo.thoughts and any(map(_THOUGHT.search, old)):  # The client takes thoughts out.
        texts = [without_thoughts(text) for text in texts]
    texts[0] = echo.before + texts[0]
    texts[-1] += echo.after
    if echo.thoughts and reasoning and not any(map(_THOUGHT.search, texts)):
        texts[0] = _with_thought(echo.thoughts[0], reasoning) + texts[0]
    return texts


def without_thoughts(text: str) -> str:
    return _THOUGHT.sub("", text)


def _with_thought(block: str, thought: str) -> str:
    """A `<think>` block with another thought in it, and the same space around that."""
    return _THOUGHT.sub(lambda match: block[: match.start(1)] + thought + block[match.end(1) :], block)
