"""In an offline test, a client that is not redirected is stopped when it looks up a provider's address."""

import socket
from collections.abc import Callable, Collection
from typing import Any

import pytest

from forkmind.capture.launch.inprocess import Address


def block(patch: pytest.MonkeyPatch, providers: Collection[Address], complain: Callable[[str], None]) -> None:
    look_up = socket.getaddrinfo

    def guarded(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        name = host.decode(errors="replace") if isinstance(host, bytes) else str(host)
        if str(port).isdecimal() and (name.lower(), int(port)) in providers:
            said = (
                f"This offline test tried to reach the provider at {name}:{port} directly, and was stopped. "
                "Give that client `forkmind.openai_base_url` or `forkmind.anthropic_base_url`."
            )
            complain(said)
            raise ConnectionRefusedError(said)
        return look_up(host, port, *args, **options)

    patch.setattr(socket, "getaddrinfo", guarded)
