"""Narrowing an output schema to the part of JSON Schema that Anthropic takes."""

from typing import Any

from forkmind.wire.jsontext import Json, as_object, as_text, dumps

_REFUSED_KEYWORDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
)
_STRING_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
# Only these hold schemas. Elsewhere, as in `properties` itself or in `default`, "minimum" is a name of the user's.
_SCHEMAS_BY_NAME = ("properties", "$defs", "definitions")
_SCHEMA_OR_LIST = ("items", "prefixItems", "anyOf", "allOf")


class NarrowOutputSchema:
    """Closes each object of the output schema, and moves the limits that are refused into descriptions."""

    path = "output_config.format"
    note = (
        "takes only part of JSON Schema, so the output schema's objects got `additionalProperties: false`, "
        "and limits such as `minimum` and `maxLength` moved into its descriptions"
    )

    def apply(self, request: Json) -> Json:
        config = as_object(request.get("output_config"))
        output_format = as_object(config.get("format"))
        if "schema" not in output_format:
            return request
        narrowed = {**output_format, "schema": _narrowed(output_format["schema"])}
        return {**request, "output_config": {**config, "format": narrowed}}


def _narrowed(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_narrowed(variant) for variant in schema]
    if not isinstance(schema, dict):
        return schema

    kept: Json = {}
    limits: Json = {}
    for keyword, value in schema.items():
        if _is_refused(keyword, value):
            limits[keyword] = value
        elif keyword in _SCHEMAS_BY_NAME:
            kept[keyword] = {name: _narrowed(inner) for name, inner in as_object(value).items()}
        elif keyword in _SCHEMA_OR_LIST:
            kept[keyword] = _narrowed(value)
        elif keyword == "oneOf" and "anyOf" not in schema:
            kept["anyOf"] = _narrowed(value)
        else:
            kept[keyword] = value

    declared = schema.get("type")
    types = declared if isinstance(declared, list) else [declared]
    if "object" in types or "properties" in schema:
        kept["additionalProperties"] = False
    if limits:
        kept["description"] = f"{as_text(schema.get('description'))} {dumps(limits).decode()}".strip()
    return kept


def _is_refused(keyword: str, value: Any) -> bool:
    if keyword == "minItems":
        return value not in (0, 1)
    if keyword == "format":
        return value not in _STRING_FORMATS
    return keyword in _REFUSED_KEYWORDS
