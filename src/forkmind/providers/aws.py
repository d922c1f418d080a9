"""AWS's credentials: which hosts may get them, and signing a call to Bedrock with them.

A signature covers a call's host, path and body, so it is made last. Nothing of it is stored.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from forkmind.errors import InputError
from forkmind.providers.credentials import Headers
from forkmind.providers.registry import AWS_REGION, BEDROCK, MOCK_URL, Provider, Registry, bedrock_url
from forkmind.providers.urls import check_base_url, origin
from forkmind.settings import Settings

# Marks a call that goes on to the very URL that its client signed it for.
OWN_URL_HEADER = "x-forkmind-own-url"

_AWS_HOST = re.compile(
    rf"(?:vpce-[a-z0-9-]+\.)?bedrock-runtime(?:-fips)?\.(?P<region>{AWS_REGION})"
    r"\.(?:(?:vpce\.)?amazonaws\.com|api\.aws)"
)
_SIGNATURE = re.compile(rf"AWS4-HMAC-SHA256 +Credential=[^/]*/[0-9]+/(?P<region>{AWS_REGION})/bedrock/")
_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
_USE_A_TOKEN = f"or use a Bedrock API key in {BEDROCK.key_env}"


def is_bedrock_host(host: str) -> bool:
    return _AWS_HOST.fullmatch(host) is not None


def region_of(provider: Provider) -> str | None:
    """The region of one of AWS's own Bedrock endpoints. None for any other host."""
    host = _AWS_HOST.fullmatch(provider.origin.host)
    return host["region"] if host and provider.origin.scheme == "https" else None


def signed_region(headers: Headers) -> str | None:
    """The region that a client signed its call to Bedrock for. None if it did not sign."""
    signature = _SIGNATURE.match(dict(headers).get("authorization", ""))
    return signature["region"] if signature else None


def without_signature(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name not in _SIGNATURE_HEADERS]


def in_signed_region(provider: Provider, authorization: str) -> Provider:
    """The provider in the region that the client signed for, if it is Bedrock at its usual address."""
    region = signed_region([("authorization", authorization)])
    if region and provider.route == "provider" and provider.url == bedrock_url(region_of(provider) or ""):
        return replace(provider, url=bedrock_url(region))
    return provider


def is_users_bedrock(provider: Provider, settings: Settings) -> bool:
    """Whether this is Bedrock in any region, or a host that the user's settings put in its place."""
    origins = [Registry(settings).named(BEDROCK.name).origin]
    for name in _ENDPOINT_VARIABLES:
        with suppress(InputError):
            origins.append(origin(check_base_url(settings.env.get(name, ""), name)))
    return region_of(provider) is not None or provider.origin in origins


def should_sign(provider: Provider, settings: Settings, *, is_users_choice: bool) -> bool:
    """Whether to sign a call that has no key. A gateway gets a signature only if the environment asks for one."""
    if region_of(provider):
        return True
    names_credentials = bool(settings.env.get("AWS_ACCESS_KEY_ID") or settings.env.get("AWS_PROFILE"))
    return names_credentials and provider.url != MOCK_URL and (is_users_choice or is_users_bedrock(provider, settings))


class Signer:
    """Signs calls with the user's credentials, wherever botocore finds them. It may read files and ask servers."""

    def __init__(self, settings: Settings) -> None:
        self._env = settings.env

    @cached_property
    def _session(self) -> Any:
        from botocore.session import Session

        session = Session()
        if (key_id := self._env.get("AWS_ACCESS_KEY_ID")) and (secret := self._env.get("AWS_SECRET_ACCESS_KEY")):
            session.set_credentials(key_id, secret, self._env.get("AWS_SESSION_TOKEN") or None)
        return session

    def signed(self, provider: Provider, url: str, headers: Headers, body: bytes) -> Headers:
        """The headers of a POST to this URL, with a new signature in place of any that they had."""
        try:
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError as error:
            raise InputError(
                f"The call to {provider.upstream} must be signed, which needs botocore. "
                f"Install ForkMind with its `bedrock` extra, {_USE_A_TOKEN}."
            ) from error

        request = AWSRequest("POST", url, data=body)
        try:
            region = region_of(provider) or signed_region(headers) or self._users_region()
            SigV4Auth(self._session.get_credentials(), "bedrock", region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise InputError(
                f"The call to {provider.upstream} could not be signed: {str(error).rstrip('.')}. "
                f"Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, {_USE_A_TOKEN}."
            ) from error
        return without_signature(headers) + [(name.lower(), value) for name, value in request.headers.items()]

    def _users_region(self) -> str:
        return self._env.get("AWS_REGION") or self._session.get_config_variable("region") or "us-east-1"
