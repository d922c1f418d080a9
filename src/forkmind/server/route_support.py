"""What every route needs: reading and writing JSON as msgspec structs, their schemas, and the shapes of an error."""

from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response

from forkmind.access.roles import User
from forkmind.access.tokens import holds_named_token
from forkmind.capture.proxy.token_auth import IS_STILL_VALID, USER
from forkmind.errors import ForkMindError, InputError
from forkmind.history.models import Model
from forkmind.providers.keys import Keys
from forkmind.wire.encoding import MAX_BODY_BYTES, body_too_large
from forkmind.wire.jsontext import dumps, loads

_Body = TypeVar("_Body")

# A placeholder in the OpenAPI document: `{_TYPE_KEY: n}` stands for the schema of the nth type that was noted.
_TYPE_KEY = "x-python-type"


class Problem(Model, frozen=True):
    """An error. `error` is a short fixed phrase, and `message` gives the cause and the remedy."""

    error: str
    message: str


class ErrorCause(Model, frozen=True):
    """An error's fixed code, and a message with its cause and its remedy."""

    code: str
    message: str


class CodedProblem(Model, frozen=True):
    """An error of the routes under /api/context."""

    error: ErrorCause


def json_response(value: object, status: int = 200) -> Response:
    headers = {"x-content-type-options": "nosniff"}
    return Response(dumps(value), status_code=status, headers=headers, media_type="application/json")


def problem_response(request: Request, error: ForkMindError) -> Response:
    if request.url.path.startswith("/api/context"):  # These routes keep npm ForkMind's shape of an error.
        return json_response(CodedProblem(ErrorCause(error.code, str(error))), error.http_status)
    return json_response(Problem(error.title, str(error)), error.http_status)


class Schemas:
    """Puts the routes' msgspec types into the OpenAPI document, since FastAPI describes only pydantic models.

    A route notes its types with `of`, which leaves placeholders. `fill_in` then replaces those with schemas.
    """

    def __init__(self) -> None:
        self._types: list[Any] = []

    def _content(self, kind: Any, media_type: str = "application/json") -> dict[str, Any]:
        placeholder = {_TYPE_KEY: len(self._types)}
        self._types.append(kind)
        return {"content": {media_type: {"schema": placeholder}}}

    def of(
        self,
        returns: Any,
        takes: Any = None,
        media_type: str = "application/json",
        *,
        status: int = 200,
        problem: Any = Problem,
    ) -> dict[str, Any]:
        """Note what a route returns and the body that it takes. Returns keyword arguments for its decorator."""
        responses = {status: self._content(returns, media_type), "4XX": self._content(problem)}
        body = {"requestBody": {"required": True, **self._content(takes)}} if takes else None
        return {"response_class": Response, "status_code": status, "responses": responses, "openapi_extra": body}

    def fill_in(self, document: dict[str, Any]) -> dict[str, Any]:
        """Return the document with a schema in place of each placeholder."""
        schemas, components = msgspec.json.schema_components(self._types, ref_template="#/components/schemas/{name}")

        def filled(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            if _TYPE_KEY in value:
                return schemas[value[_TYPE_KEY]]
            return {name: filled(member) for name, member in value.items()}

        return {**filled(document), "components": {"schemas": components}}


def user_of(request: Request) -> User | None:
    """Whose token the request has. None if it has none, where the server allows that."""
    user: User | None = request.scope.get(USER)
    return user


def has_token_ended(request: Request) -> bool:
    """Whether the request's token has been revoked since it came, has expired, or can no longer be checked."""
    is_still_valid = request.scope.get(IS_STILL_VALID)
    return is_still_valid is not None and not is_still_valid()


def author_of_request(request: Request) -> str | None:
    """The name that goes on what a request stores. Only its token decides that, and the server's own has none."""
    user = user_of(request)
    return user.name if user else None


def caller_keys(request: Request) -> Keys:
    """Return the provider's key that a request to the API carries, for the calls that it causes."""
    headers = request.headers
    _, _, bearer_key = headers.get("authorization", "").rpartition(" ")
    key = headers.get("x-api-key") or headers.get("api-key") or headers.get("x-goog-api-key") or bearer_key
    if holds_named_token(key):  # It is ForkMind's own, and no provider may get it.
        key = ""
    return Keys(from_header=key or None, names_upstream=False)


def judge_key_of(request: Request) -> str | None:
    """The key for a judge that a request to the API carries. A named token is none, since no provider may get it."""
    key = request.headers.get("x-forkmind-judge-key")
    return None if key and holds_named_token(key) else key


async def read_body(request: Request, kind: type[_Body], limit_bytes: int = MAX_BODY_BYTES) -> _Body:
    """Read a request's JSON body as a `kind`. An empty body counts as `{}`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            raise body_too_large()
    try:
        value = loads(bytes(body) or b"{}")
        return msgspec.convert(value, kind, str_keys=True)
    except ValueError as error:
        raise InputError(f"The body is not usable: {error}. See /openapi.json for its shape.") from error
