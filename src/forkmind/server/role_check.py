"""Refusing a request whose user lacks the role that its route needs."""

from fastapi import FastAPI, Request
from starlette.routing import Match

from forkmind.access.roles import User
from forkmind.capture.proxy.asgi import App, Receive, Scope, Send
from forkmind.capture.proxy.token_auth import USER
from forkmind.errors import ForbiddenError
from forkmind.server.route_roles import Need, declared_need
from forkmind.server.route_support import problem_response


class RoleCheck:
    """Middleware that checks every route of the API before its parameters or its body are read."""

    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        user: User | None = scope.get(USER)  # The proxy lets a request without one through only where that is allowed.
        try:
            if user and not user.may_act_as("admin"):
                need = need_of(scope["app"], scope)
                if need != "anyone":
                    user.require(need)
        except ForbiddenError as error:
            await problem_response(Request(scope), error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def need_of(api: FastAPI, scope: Scope) -> Need:
    """What the route that will answer needs. As in the router, that is the first to match."""
    for route in api.routes:
        match, _ = route.matches(scope)
        if match == Match.FULL:
            return declared_need(scope["method"], getattr(route, "path", "")) or "admin"
    return "viewer"  # It is told that there is no such route.
