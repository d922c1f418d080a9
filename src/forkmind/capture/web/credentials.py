"""What may be stored of a web request and of its response's headers.

A credential is replaced with one fixed mask, so a request with another key is still the same request. A value that is
masked no longer tells two requests apart. So names are judged word by word: `api_key` is secret, and `keyword` is not.
"""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote_plus

from forkmind.capture.web.request import WebRequest
from forkmind.masking.names import SHORTEST_SECRET
from forkmind.masking.replies import MASK, mask_reply
from forkmind.providers.credentials import Headers

# The headers that choose what a server answers. Of a request's others, only its content type is stored.
SELECTING_HEADERS = ("accept", "range", "soapaction", "x-amz-target")

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:api|access|account|private|secret|subscription|app|auth|client|consumer|license|user)_?key(?:_id)?"
    r"|pass|pwd|auth|authorization|authentication|sig|jwt|bearer|app_?id|sid|session(?:_?id)?|credentials?)$"
    r"|(?:apikey|token|secret|passw(?:or)?d|passphrase|signature|sess(?:ion)?id)$"
)
_PAGING_NAME = re.compile(r"page|paging|pagination|next|continu|cursor|sync|resum|skip")
_SHORTEST_BY_VAGUE_NAME = {"key": SHORTEST_SECRET, "code": 16}  # As in `key=PROJ-12` or `code=NOK`, which are none.
_PAIR = re.compile(r"(?:^|(?<=[?&#]))(?P<name>[^?&#=]{1,100})=(?P<value>[^&#<>\s]+)")
_LOGIN = re.compile(r"(?<=://)[^/?#@\s]+@")
_COOKIE_VALUE = re.compile(r"(?<==)[^;]+")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,15}")  # Such as the password "password", which a page may well contain.


def _is_secret(name: str, value: str, *, in_body: bool = False) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower().strip("_")
    if _PAGING_NAME.search(words):
        return False
    if _SECRET_NAME.search(words):
        return True
    shortest = _SHORTEST_BY_VAGUE_NAME.get(words.rpartition("_")[2])
    return not in_body and shortest is not None and len(value) >= shortest


class Credentials:
    """The credentials of one request, and the request without them."""

    def __init__(self, request: WebRequest, content: bytes, known: Mapping[str, str]) -> None:
        """`content` is the decoded body. `known` has the environment's secrets, each with its variable."""
        # Those to mask wherever the response's body repeats them. Each one's mask says where the request had it.
        self.quotable: dict[str, str] = {}
        query = self._mask_pairs(request.query)
        content = self._mask_fields(content, request.header("content-type"))
        for name, value in request.headers:
            self._note_header(name, value)
        head = f"{request.path}?{request.query} {request.headers}"
        for secret, variable in known.items():
            if secret in head or secret.encode(errors="replace") in content:
                self._note(variable, secret)

        self.path = self._mask_quotes(request.path)
        self.query = self._mask_quotes(query)
        self.content = mask_reply(content, set(self.quotable)) if self.quotable else content
        kept_names = (*SELECTING_HEADERS, "content-type")
        self.headers = {name: value for name, value in request.headers if name in kept_names}

    def storable_response_headers(self, headers: Headers) -> dict[str, str]:
        """A program may read any header, so each is kept, but masked. A repeated one has a line for each value."""
        stored: dict[str, str] = {}
        for name, value in headers:
            if name.startswith("set-cookie"):
                cookie, semicolon, attributes = value.partition(";")
                value = _COOKIE_VALUE.sub(MASK, cookie) + semicolon + attributes
            elif _is_secret(name, value):
                value = MASK
            elif name in ("location", "content-location", "link", "refresh"):
                value = self._mask_pairs(_LOGIN.sub("", value))
            value = self._mask_quotes(value)
            stored[name] = f"{stored[name]}\n{value}" if name in stored else value
        return stored

    def unmask(self, body: bytes) -> bytes:
        """A stored response's body, with this request's credentials where it repeated the recorded request's."""
        for secret, mask in self.quotable.items():
            body = body.replace(mask.encode(), secret.encode())
        return body

    def _note(self, name: str, secret: str) -> None:
        is_distinct = len(secret) >= SHORTEST_SECRET and not _PLAIN_WORD.fullmatch(secret)
        if is_distinct and secret != MASK and secret.isprintable():
            label = re.sub(r"[^A-Za-z0-9_-]", "", name)
            self.quotable.setdefault(secret, f"[credential:{label}]")

    def _note_header(self, name: str, value: str) -> None:
        if name == "cookie":
            for cookie in value.split(";"):
                cookie_name, _, cookie_value = cookie.strip().partition("=")
                if _is_secret(cookie_name, cookie_value):
                    self._note(cookie_name, cookie_value)
        elif _is_secret(name, value):
            scheme, _, credential = value.rpartition(" ")
            self._note(name, credential)
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    self._note("password", base64.b64decode(credential).decode().partition(":")[2])

    def _mask_quotes(self, text: str) -> str:
        return mask_reply(text.encode(), set(self.quotable)).decode()

    def _mask_pairs(self, text: str, *, in_body: bool = False) -> str:
        """Mask the secrets among the `name=value` pairs of a query, a URL or a form."""

        def masked(pair: re.Match[str]) -> str:
            value = unquote_plus(pair["value"])
            if not _is_secret(unquote_plus(pair["name"]), value, in_body=in_body):
                return pair[0]
            self._note(pair["name"], value)
            return f"{pair['name']}={MASK}"

        return _PAIR.sub(masked, text)

    def _mask_fields(self, content: bytes, content_type: str) -> bytes:
        """Mask the secrets among the fields of a form, or at the top of a JSON object."""
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError):
            if "x-www-form-urlencoded" not in content_type:
                return content
            return self._mask_pairs(content.decode("latin-1"), in_body=True).encode("latin-1")
        if not isinstance(fields, dict):
            return content
        names = [
            name for name, value in fields.items() if isinstance(value, str) and _is_secret(name, value, in_body=True)
        ]
        for name in names:
            self._note(name, fields[name])
            fields[name] = MASK
        return json.dumps(fields).encode() if names else content
