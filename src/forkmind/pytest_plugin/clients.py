"""Stopping a client that is not redirected, and would reach a provider from an offline test."""

import socket
from collections.abc import Callable, Collection
from typing import Any

import pytest

from forkmind.capture.launch.inprocess import Address
from forkmind.providers.aws import is_bedrock_host


def block_providers(
    patch: pytest.MonkeyPatch, providers: Collection[Address], report_problem: Callable[[str], None]
) -> None:
    """Make a look-up of any of these addresses fail, or of Bedrock in any region, and report it."""
    look_up = socket.getaddrinfo

    def checked_look_up(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        name = host.decode(errors="replace") if isinstance(host, bytes) else str(host)
        is_listed = str(port).isdecimal() and (name.lower(), int(port)) in providers
        if is_listed or is_bedrock_host(name.lower()):
            problem = (
                f"This offline test tried to reach the provider at {name}:{port} directly, and was stopped. "
                "Give that client `forkmind.openai_base_url` or `forkmind.anthropic_base_url`."
            )
            report_problem(problem)
            raise ConnectionRefusedError(problem)
        return look_up(host, port, *args, **options)

    patch.setattr(socket, "getaddrinfo", checked_look_up)
