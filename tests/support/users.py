"""Named users for tests: a server that needs a token, and the headers that each user sends."""

from forkmind.access.tokens import create_token
from forkmind.store.database import Database

SERVERS_TOKEN = "team-token-0123456789"


def database_of(box):
    return Database(box.store, box.env.get("FORKMIND_DATABASE_URL"))


def new_token(box, name, role, expires=None):
    database = database_of(box)
    try:
        return create_token(database, name, role, expires).token
    finally:
        database.close()


def as_user(token):
    return {"x-forkmind-token": token}


def signed_in(box, token):
    """The headers of a browser that has signed in with this token."""
    reply = box.http("POST", "/sign-in", f"token={token}".encode())
    assert reply.status == 303, reply.body
    return {"cookie": reply.headers["set-cookie"].partition(";")[0]}
