"""Signing a call just before it is sent, if it is ForkMind's own or if its client's signature no longer holds."""

import asyncio
import logging

from forkmind.capture.call import Call
from forkmind.capture.other_call import OtherCall
from forkmind.errors import InputError
from forkmind.providers import aws
from forkmind.providers.client import url_and_query
from forkmind.providers.registry import MOCK_URL
from forkmind.settings import Settings

log = logging.getLogger("forkmind")


class CallSigner:
    """Signs the calls that need it. A `server` never lends its credentials to a call that it only relays."""

    def __init__(self, settings: Settings, *, server: bool) -> None:
        self._settings = settings
        self._signer = aws.Signer(settings)
        self._is_server = server

    async def sign(self, call: Call) -> None:
        """Raises InputError if the call needs a signature and cannot get one."""
        if call.answer or call.provider.url == MOCK_URL:
            return
        if call.needs_signature:
            await self._sign(call)
        elif aws.signed_region(call.headers) and self._needs_new_signature(call, is_edited=call.original is not None):
            try:
                await self._sign(call)
            except InputError as error:
                message = f"The program's signature does not cover an edited or redirected call. {error}"
                log.error("Step %s was not sent. %s", call.labels.step, message)
                raise InputError(message) from error
        elif aws.signed_region(call.headers) and call.provider.key is not None:  # A provider gets only its own key.
            call.headers = aws.without_signature(call.headers)

    async def sign_other(self, call: OtherCall) -> None:
        """The same for an other call, which is always a client's and is never edited."""
        if call.answer or call.provider.url == MOCK_URL or not aws.signed_region(call.headers):
            return
        if call.method == "POST" and self._needs_new_signature(call, is_edited=False):
            await self._sign(call)
        elif call.provider.key is not None:
            call.headers = aws.without_signature(call.headers)

    def _needs_new_signature(self, call: Call | OtherCall, *, is_edited: bool) -> bool:
        if self._is_server:
            if is_edited:
                raise InputError(
                    "This server edits calls, which breaks their signatures. "
                    "Use a Bedrock API key, or start the program with `forkmind run`."
                )
            return False
        if aws.OWN_URL_HEADER in dict(call.headers):
            return is_edited
        return aws.is_users_bedrock(call.provider, self._settings)  # The client signed for another address.

    async def _sign(self, call: Call | OtherCall) -> None:
        url = "?".join(filter(None, url_and_query(call.provider, call.path, call.query)))
        call.headers = await asyncio.to_thread(self._signer.signed, call.provider, url, call.headers, call.body)
