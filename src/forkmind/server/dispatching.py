"""The dispatcher for the calls that a request to the API causes."""

from fastapi import Request

from forkmind.capture.recorder.sender import Sender
from forkmind.server.route_support import author_of_request, caller_keys
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Dispatcher


def dispatcher_of(request: Request, settings: Settings, database: Database, sender: Sender) -> Dispatcher:
    """It has the request's key and author, and keeps them for work that outlasts the request."""
    users_sender = sender.for_author(author_of_request(request))
    return Dispatcher(settings=settings, database=database, sender=users_sender, keys=caller_keys(request))
