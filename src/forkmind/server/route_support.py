"""What every route shares: JSON from msgspec structs, their schemas, and the shape of an error."""

from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.providers.keys import Keys
from forkmind.wire.encoding import MAX_BODY_BYTES, body_too_large
from forkmind.wire.jsontext import dumps, loads

_Body = TypeVar("_Body")

TYPE_KEY = "x-python-type"  # Replaced by the type's schema when the OpenAPI document is made.


class Problem(Model, frozen=True):
    """`error` is a short fixed phrase, and `message` gives the cause and the remedy."""

    error: str
    message: str


class Cause(Model, frozen=True):
    code: str
    message: str


class CodedProblem(Model, frozen=True):
    """An error of the routes under /api/context."""

    error: Cause


def json_response(value: object, status: int = 200) -> Response:
    return Response(dumps(value), status, {"x-content-type-options": "nosniff"}, "application/json")


class Schemas:
    """FastAPI describes pydantic models only, so routes note their msgspec types here."""

    def __init__(self) -> None:
        self._types: list[Any] = []

    def _content(self, kind: Any, media_type: str = "application/json") -> dict[str, Any]:
        self._types.append(kind)
        return {"content": {media_type: {"schema": {TYPE_KEY: len(self._types) - 1}}}}

    def of(
        self,
        returns: Any,
        takes: Any = None,
        media_type: str = "application/json",
        *,
        status: int = 200,
        problem: Any = Problem,
    ) -> dict[str, Any]:
        """Keyword arguments for a route's decorator."""
        responses = {status: self._content(returns, media_type), "4XX": self._content(problem)}
        body = {"requestBody": {"required": True, **self._content(takes)}} if takes else None
        return {"response_class": Response, "status_code": status, "responses": responses, "openapi_extra": body}

    def fill_in(self, document: dict[str, Any]) -> dict[str, Any]:
        schemas, components = msgspec.json.schema_components(self._types, ref_template="#/components/schemas/{name}")

        def filled(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            return schemas[value[TYPE_KEY]] if TYPE_KEY in value else {k: filled(v) for k, v in value.items()}

        return {**filled(document), "components": {"schemas": components}}


def caller_keys(request: Request) -> Keys:
    """The key in a request to the API, for the calls that it causes."""
    headers = request.headers
    key = headers.get("x-api-key") or headers.get("api-key") or headers.get("authorization", "").rpartition(" ")[2]
    return Keys(from_header=key or None, names_upstream=False)


async def read_body(request: Request, kind: type[_Body], limit_bytes: int = MAX_BODY_BYTES) -> _Body:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            raise body_too_large()
    try:
        return msgspec.convert(loads(bytes(body) or b"{}"), kind, str_keys=True)
    except ValueError as error:
        raise InputError(f"The body is not usable: {error}. See /openapi.json for its shape.") from error
