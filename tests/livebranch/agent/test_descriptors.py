"""Descriptors as macOS treats them: it does not answer SO_ACCEPTCONN, and a fork does not inherit a kqueue."""

import errno
import os
import select
import socket

import pytest

from forkmind.livebranch.agent.descriptors import Descriptor, disconnect, survey
from forkmind.livebranch.agent.link import BranchError


@pytest.fixture
def listener(monkeypatch):
    getsockopt = socket.socket.getsockopt

    def as_on_macos(self, level, option, *rest):
        if (level, option) == (socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            raise OSError(errno.ENOPROTOOPT, "Protocol not available")
        return getsockopt(self, level, option, *rest)

    monkeypatch.setattr(socket.socket, "getsockopt", as_on_macos)
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def kind_of(opened):
    return {descriptor.number: descriptor.kind for descriptor in survey([])}[opened.fileno()]


def test_a_listener_is_told_from_other_sockets(listener):
    with socket.create_connection(listener.getsockname()) as client, socket.socket() as unused:
        assert kind_of(listener) == "listener"
        assert kind_of(client) == "channel"
        assert kind_of(unused) == "channel"


def test_an_unread_reply_is_noticed(listener):
    with socket.create_connection(listener.getsockname()) as client, listener.accept()[0] as proxy:
        proxy.sendall(b"data: more of the reply\n\n")
        select.select([client], [], [])
        with pytest.raises(BranchError, match="still being read"):
            survey([listener.getsockname()[1]])


def test_a_descriptor_that_was_not_inherited_stays_closed():
    number = os.open(os.devnull, os.O_RDONLY)
    os.close(number)
    disconnect([Descriptor(number, "channel")], {})
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(number)
