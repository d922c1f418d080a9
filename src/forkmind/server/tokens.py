"""The routes with which an admin manages named tokens."""

import asyncio

from fastapi import Depends, FastAPI, Request, Response

from forkmind.access import tokens
from forkmind.access.roles import Role
from forkmind.access.tokens import NewToken, Token
from forkmind.capture.proxy.token_auth import TokenAuth
from forkmind.history.models import Strict
from forkmind.server.route_support import Schemas, json_response, read_body
from forkmind.server.signin import require_any_token
from forkmind.store.database import Database


class TokenRequest(Strict, frozen=True):
    """A user to make a token for. `expires` is a span such as `90d`, or a date."""

    name: str
    role: Role
    expires: str | None = None


def add_token_routes(app: FastAPI, schemas: Schemas, database: Database, auth: TokenAuth) -> None:
    # Also where no other route needs a token, since an admin's token can start programs.
    with_token = [Depends(require_any_token)]

    @app.get("/api/tokens", dependencies=with_token, **schemas.of(list[Token]))
    def list_tokens() -> Response:
        """The newest token of every name."""
        return json_response(tokens.list_tokens(database))

    @app.post("/api/tokens", dependencies=with_token, **schemas.of(NewToken, TokenRequest, status=201))
    async def create_token(request: Request) -> Response:
        """Make a token. Only this answer holds it."""
        body = await read_body(request, TokenRequest)
        created = await asyncio.to_thread(tokens.create_token, database, body.name, body.role, body.expires)
        response = json_response(created, 201)
        response.headers["cache-control"] = "no-store"
        return response

    @app.delete("/api/tokens/{name}", dependencies=with_token, **schemas.of(Token))
    async def revoke_token(name: str) -> Response:
        """End a token for good. This process refuses it at once, and every other within seconds."""
        revoked = await asyncio.to_thread(tokens.revoke_token, database, name)
        await auth.catch_up()
        return json_response(revoked)
