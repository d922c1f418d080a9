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
_RULES = {
    "openQuestions": r"(.+\?)",
    "assumptions": r"(?:we )?assume (?:that )?(.+)",
    "tasks": r"(?:next,|todo:) (.+)",
    "decisions": r"(?:we will|we|let's|decision:) (.+)",
}


def _draft(given: Json) -> Json:
    """Sorts the user's sentences by how they begin or end."""
    passages = [as_text(one) for one in as_list(given.get("conversation"))]
    said = [
        re.sub(r"(?i)^user: ", "", one.partition("\nassistant: ")[0])
        for one in passages
        if not re.match("(?i)(assistant|system|tool): ", one)
    ]
    found: dict[str, list[str]] = {}
    for sentence in re.split(r"(?<=[.?!])\s+|\n", "\n".join(said)):
        for field, rule in _RULES.items():
            if match := re.fullmatch(rule, sentence.strip(), re.I):
                found.setdefault(field, []).append(match[1][0].upper() + match[1][1:].rstrip("."))
                break
    title = "" if given.get("previousCheckpoint") else _title(" ".join(said))
    summary = '[mock] Drafted by rule: "We …" is a decision, "Assume …" an assumption and "Next, …" a task.'
    return {"title": title, "summary": summary, **found}


def _title(text: str) -> str:
    return " ".join(text.split()[:6])


def mind(dialect: Dialect, request: Json, reply_id: str) -> list[Part]:
    texts = [text_of(message.parts) for message in dialect.messages(request)]
    if not texts:
        return []
    if texts[0].startswith("Write a title"):
        return [Text(_title(texts[-1]))]
    if "previousCheckpoint" in (given := as_object(loads_or_text(texts[-1].encode(errors="replace")))):
        return [Text(dumps(_draft(given)).decode())]
    return [Text(_REPLIES[texts[-1]])] if texts[-1] in _REPLIES else []
