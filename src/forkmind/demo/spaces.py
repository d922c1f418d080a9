"""The demo's space: a decision on storage that forks and merges, and a second fork that is left to merge."""

from msgspec.structs import replace

from forkmind.capture.recorder.sender import Sender
from forkmind.demo import architect
from forkmind.providers.keys import Keys
from forkmind.settings import Settings
from forkmind.spaces import chatting, checkpoints, sessions
from forkmind.spaces.models import Draft
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Dispatcher

_AUTHOR = "demo"
_TABLE = Draft(
    title="Orders in one table",
    objective="Store orders safely, without slowing the weekly release.",
    summary="One SQL table is enough for the first release.",
    decisions=["Ship weekly", "Keep orders in one SQL table"],
    assumptions=["About 2,000 orders a day"],
    tasks=["Ask finance about auditing"],
    open_questions=["Do we need an audit trail?"],
    entities=["Order"],
)
_EVENTS = replace(
    _TABLE,
    title="Orders as an event log",
    summary="Finance needs every change, so orders are an event log with a projection.",
    decisions=["Ship weekly", "Keep orders as an event log"],
    assumptions=[*_TABLE.assumptions, "Changes are kept for seven years"],
    tasks=["Build the order projection"],
    open_questions=[],
    entities=["Order", "Order event", "Projection"],
)
_POSTGRES = replace(
    _TABLE,
    title="Run on PostgreSQL",
    decisions=[*_TABLE.decisions, "Run on PostgreSQL"],
    tasks=[*_TABLE.tasks, "Set up nightly backups"],
)
_BROKER = replace(
    _EVENTS,
    title="A broker for the log",
    summary="A broker could hold the log and feed the warehouse, but is one more system to run.",
    open_questions=["Who would run a broker?"],
    entities=[*_EVENTS.entities, "Warehouse"],
)


async def record_shop(settings: Settings, database: Database) -> None:
    """Make the space, with its chats and checkpoints."""
    sender = Sender(settings, database)
    sender.client.mock_script = architect.reply
    dispatcher = Dispatcher(settings=settings, database=database, sender=sender, keys=Keys())

    async def decide(session: str, model: str, messages: list[str], state: Draft) -> str:
        """Chat in a session, and then save a checkpoint. Returns its id."""
        for message in messages:
            await chatting.chat(dispatcher, session, message, "mock", model)
        return checkpoints.create(database, session, state, _AUTHOR).id

    try:
        sessions.create_space(database, "shop")
        sessions.create_session(database, "design", "shop")
        table = await decide("design", "mock-architect", [architect.OPENING, architect.TABLE], _TABLE)
        sessions.fork_session(database, table, "events")
        events = await decide("events", "mock-reviewer", [architect.EVENTS, architect.AUDIT], _EVENTS)
        postgres = await decide("design", "mock-architect", [architect.DATABASE], _POSTGRES)
        sessions.fork_session(database, events, "broker")
        await decide("broker", "mock-reviewer", [architect.QUEUE], _BROKER)
        checkpoints.merge(database, postgres, events, _AUTHOR, {"title": "An event log on PostgreSQL"})
        # Left unsaved, so that there is something to draft from.
        await chatting.chat(dispatcher, "design", architect.REFUNDS, "mock", "mock-reviewer")
    finally:
        await sender.close()
