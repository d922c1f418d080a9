"""Matching a test's requests whatever credentials their bodies hold, since a recording holds none."""

import copy
import re
from collections.abc import Iterable, Sequence
from typing import Any

from forkmind.masking.bodies import credential_fields, mask_credentials
from forkmind.pytest_plugin.scrubber import CREDENTIAL, Scrubber
from forkmind.regression.long_texts import dumps_whole
from forkmind.regression.request_pool import RequestChanger, RequestPool
from forkmind.timetravel.matching import Envelope, Fingerprint, Masks, Matcher, RunEnvironment
from forkmind.wire.decoding import RequestDecoder
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_list, as_object


class RecordingMatcher(Matcher):
    """A matcher that takes the credentials out of each request first. One that is empty or absent matches too."""

    def __init__(
        self,
        masks: Masks,
        environments: Sequence[RunEnvironment],
        scrubber: Scrubber,
        requests: Iterable[Any],
    ) -> None:
        """The recorded `requests` show which headers and which parts of a URL hold a key, whatever is there now."""
        super().__init__(masks, environments, rewrite=scrubber.hide)
        self._decoder = RequestDecoder()
        self._pool = RequestPool()  # Of the requests that hold credentials.
        self._changer = RequestChanger()
        self._secret_headers: set[str] = set()
        self._masked_urls: set[str] = set()
        for request in requests:
            for field in credential_fields(mask_credentials(request, CREDENTIAL)):
                if CREDENTIAL not in field.text:
                    continue
                if field.kind == "url":
                    self._masked_urls.add(field.text)
                else:
                    self._secret_headers.add(field.name)

    def fingerprint(self, dialect: Dialect, body: bytes, envelope: Envelope) -> Fingerprint:
        return super().fingerprint(dialect, self._without_credentials(dialect, body), envelope)

    def masked(self, dialect: Dialect, body: bytes, envelope: Envelope) -> Json:
        return super().masked(dialect, self._without_credentials(dialect, body), envelope)

    def _without_credentials(self, dialect: Dialect, body: bytes) -> bytes:
        request = self._decoder.decode(body, dialect.history_field)
        if not credential_fields(request):
            return body
        return dumps_whole(self._changer.apply(dialect, self._pool.share_next(dialect, request), self._stripped))

    def _stripped(self, request: Json) -> Json:
        if not credential_fields(request):
            return request
        request = copy.deepcopy(request)
        for field in credential_fields(request):
            field.mask(lambda secret: CREDENTIAL)
            if field.kind == "url":
                field.holder[field.name] = self._as_recorded(field.text)
            elif field.kind == "credential" or field.name in self._secret_headers:
                del field.holder[field.name]
        for tool in as_list(request.get("tools")):
            if not as_object(tool).get("headers", True):  # It held only credentials, or is null for want of one.
                del tool["headers"]
        return request

    def _as_recorded(self, url: str) -> str:
        """The recorded URL that differs from this one only in its keys, or else this one."""
        if url in self._masked_urls:
            return url
        for masked_url in sorted(self._masked_urls):
            any_keys = "[^/?#&@]*".join(map(re.escape, masked_url.split(CREDENTIAL)))
            if re.fullmatch(any_keys, url):
                return masked_url
        return url
