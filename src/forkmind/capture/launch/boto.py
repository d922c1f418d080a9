"""Pointing this process's boto3 clients for Bedrock at a proxy, even those that were made earlier or given a URL.

A request is redirected once it is signed, and the proxy sends it on to the very URL that it had. So the signature
holds. Requests to AWS's other services are left alone.
"""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from forkmind.capture.launch.written_urls import ModelCalls
from forkmind.capture.web.request import WebRequest
from forkmind.providers.urls import origin, same_server
from forkmind.wire.bedrock.paths import is_runtime_call


def redirect_boto(
    stack: ExitStack, model_calls: ModelCalls, proxy_url: str, is_wanted: Callable[[], bool] = lambda: True
) -> None:
    """Send the calls to Bedrock through the proxy whenever `is_wanted` says so, until `stack` is closed."""
    if not find_spec("botocore"):
        return
    from botocore.httpsession import ProxyConfiguration, URLLib3Session

    send = URLLib3Session.send

    def send_by_detour(session: Any, request: Any) -> Any:
        needs_detour = is_wanted() and _is_for_bedrock(request) and not same_server(request.url, proxy_url)
        redirected = model_calls.redirect(_head_of(request), b"") if needs_detour else None
        if redirected is None:
            return send(session, request)
        request = copy(request)
        request.url = f"{proxy_url}{redirected.path}?{redirected.query}".removesuffix("?")
        request.headers = dict(redirected.headers)
        session = copy(session)  # It keeps the client's time limits, but its HTTP proxy cannot reach loopback.
        session._proxy_config = ProxyConfiguration()
        return send(session, request)

    stack.enter_context(patch.object(URLLib3Session, "send", send_by_detour))


def leave_unsigned(stack: ExitStack) -> None:
    """Let the clients call Bedrock without credentials, until `stack` is closed. It is for calls that stay offline."""
    if not find_spec("botocore"):
        return
    from botocore.signers import RequestSigner

    sign = RequestSigner.sign

    def sign_others(signer: Any, operation_name: str, request: Any, *args: Any, **options: Any) -> None:
        if not _is_for_bedrock(request):
            sign(signer, operation_name, request, *args, **options)

    stack.enter_context(patch.object(RequestSigner, "sign", sign_others))


def _is_for_bedrock(request: Any) -> bool:
    return request.method == "POST" and is_runtime_call(urlsplit(request.url).path)


def _head_of(request: Any) -> WebRequest:
    url = urlsplit(request.url)
    headers = [
        (name.lower(), value.decode() if isinstance(value, bytes) else value) for name, value in request.headers.items()
    ]
    return WebRequest(
        method=request.method, server=origin(request.url), path=url.path, query=url.query, headers=headers
    )
