"""The demo's scripted model for spaces: it discusses a shop's storage, and drafts and titles by plain rules."""

import re

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_list, as_object, as_text, dumps, loads_or_text
from forkmind.wire.neutral import Part, Text, text_of

OPENING = "How should a small shop store its orders? We ship weekly, and expect 2,000 orders a day."
TABLE = "We keep orders in one SQL table for now."
EVENTS = "What if orders were an event log?"
AUDIT = "Finance needs every change for seven years. We keep orders as an event log."
DATABASE = "Which database should it run on? We run on PostgreSQL if that fits."
QUEUE = "Could a broker hold the log instead?"
REFUNDS = "We record a refund as its own event. Next, write the refund projection. Who may approve a refund?"

_REPLIES = {
    OPENING: """At that size either design is fast enough, so choose by what you must answer later.

| | One table | Event log |
|---|---|---|
| Current state | One `SELECT` | Needs a projection |
| Who changed what | Lost on update | Kept |
| First release | Days | Weeks |""",
    TABLE: "Then start with this, and ask finance whether they need **an audit trail**.\n\n"
    "```sql\nCREATE TABLE orders (id bigint PRIMARY KEY, status text, total_cents int);\n```",
    EVENTS: "Each change becomes a row that is never updated:\n\n1. `OrderPlaced`\n2. `PaymentTaken`\n"
    "3. `OrderShipped`\n\nThe current state is a **projection**, which you can rebuild at any time.",
    AUDIT: "That settles the audit trail: the log *is* the trail. Build the projection before the first report.",
    DATABASE: "It fits. You get transactions and `jsonb`, and one small instance is enough. Set up nightly backups.",
    QUEUE: "Yes, and the warehouse could subscribe to it. The cost is a second system to run, and to back up.",
    REFUNDS: "Append `OrderRefunded`, and leave the payment as it was:\n\n"
    '```json\n{"type": "OrderRefunded", "order": 1042, "cents": 1900}\n```\n\n'
    "A partial refund is then one more event. Approval is a question for **finance**.",
}
# The checkpoint field that a sentence goes to, by the first pattern that it matches.
_RULES = {
    "openQuestions": r"(.+\?)",
    "assumptions": r"(?:we )?assume (?:that )?(.+)",
    "tasks": r"(?:next,|todo:) (.+)",
    "decisions": r"(?:we will|we|let's|decision:) (.+)",
}


def reply(dialect: Dialect, request: Json, reply_id: str) -> list[Part]:
    """Answer a request for a title or a draft, or one of the messages above. Anything else gets no parts."""
    texts = [text_of(message.parts) for message in dialect.messages(request)]
    if not texts:
        return []
    last_text = texts[-1]
    if texts[0].startswith("Write a title"):
        return [Text(_title(last_text))]
    draft_request = as_object(loads_or_text(last_text.encode(errors="replace")))
    if "previousCheckpoint" in draft_request:
        return [Text(dumps(_draft(draft_request)).decode())]
    if last_text in _REPLIES:
        return [Text(_REPLIES[last_text])]
    return []


def _title(text: str) -> str:
    return " ".join(text.split()[:6])


def _draft(draft_request: Json) -> Json:
    """Draft a checkpoint, by sorting the user's sentences according to how they begin or end."""
    user_texts = _user_texts(draft_request)
    title = "" if draft_request.get("previousCheckpoint") else _title(" ".join(user_texts))
    summary = '[mock] Drafted by rule: "We …" is a decision, "Assume …" an assumption and "Next, …" a task.'
    draft: Json = {"title": title, "summary": summary}
    for sentence in re.split(r"(?<=[.?!])\s+|\n", "\n".join(user_texts)):
        for field, pattern in _RULES.items():
            if match := re.fullmatch(pattern, sentence.strip(), re.IGNORECASE):
                draft.setdefault(field, []).append(_as_entry(match[1]))
                break
    return draft


def _user_texts(draft_request: Json) -> list[str]:
    """Return what the user said, out of a conversation whose passages start with their roles."""
    texts = []
    for entry in as_list(draft_request.get("conversation")):
        passage = as_text(entry)
        if re.match("(?i)(assistant|system|tool): ", passage):
            continue
        before_reply, _, _ = passage.partition("\nassistant: ")
        texts.append(re.sub(r"(?i)^user: ", "", before_reply))
    return texts


def _as_entry(words: str) -> str:
    """Return the words with a capital, and without a full stop."""
    return words[0].upper() + words[1:].rstrip(".")
