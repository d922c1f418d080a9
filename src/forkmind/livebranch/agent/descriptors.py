"""Open descriptors across a fork. A snapshot lets go of them all, and a child opens its own under the same numbers."""

import ctypes
import fcntl
import mmap
import os
import socket
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from forkmind.livebranch.agent.link import BranchError

Kind = Literal["file", "unlinked", "channel", "listener", "poller"]
Relocation = Callable[[str], str | None]  # A workspace path to the child's own. None for any other.

_MAP_FIXED = 0x10
_LAST_CHUNK = len(b"0\r\n\r\n")


class Descriptor(NamedTuple):
    number: int
    kind: Kind
    path: str = ""
    flags: int = 0
    offset: int = 0

    @property
    def writes(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY


def _path_of(number: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(number, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{number}")  # noqa: PTH115  pathlib is slow for the pause.


@contextmanager
def _as_socket(number: int) -> Iterator[socket.socket]:
    blocking, borrowed = os.get_blocking(number), socket.socket(fileno=number)
    try:
        borrowed.setblocking(False)
        yield borrowed
    finally:
        borrowed.detach()
        os.set_blocking(number, blocking)


def _socket_kind(number: int, proxy_ports: Collection[int]) -> Kind:
    with _as_socket(number) as one, suppress(OSError):
        if one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return "listener"
        to_proxy = one.family == socket.AF_INET and one.getpeername()[1] in proxy_ports
        if to_proxy and len(one.recv(_LAST_CHUNK + 1, socket.MSG_PEEK)) > _LAST_CHUNK:
            raise BranchError("A model's reply is still being read, and no child could read the rest. Finish it first.")
    return "channel"


def survey(proxy_ports: Collection[int]) -> list[Descriptor]:
    """Before the fork, since an offset moves on with the parent. Devices are left as they are."""
    found = []
    for number in (number for number in map(int, os.listdir("/dev/fd")) if number > 2):  # noqa: PTH208
        with suppress(OSError):
            status = os.fstat(number)
            if stat.S_ISSOCK(status.st_mode):
                found.append(Descriptor(number, _socket_kind(number, proxy_ports)))
            elif stat.S_ISFIFO(status.st_mode):
                found.append(Descriptor(number, "channel"))
            elif not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                found += [] if stat.S_ISCHR(status.st_mode) else [Descriptor(number, "poller")]
            elif (path := _path_of(number)).startswith("anon_inode:"):
                found.append(Descriptor(number, "poller"))
            else:
                offset = os.lseek(number, 0, os.SEEK_CUR) if stat.S_ISREG(status.st_mode) else 0
                kind: Kind = "file" if status.st_nlink else "unlinked"
                found.append(Descriptor(number, kind, path, fcntl.fcntl(number, fcntl.F_GETFL), offset))
    return found


def put_at(new: int, number: int) -> None:
    os.dup2(new, number, inheritable=os.get_inheritable(number))
    os.close(new)


def private_copy(number: int) -> int:
    with tempfile.TemporaryFile() as copy:
        while chunk := os.pread(number, 1 << 20, copy.tell()):
            copy.write(chunk)
        copy.flush()
        return os.dup(copy.fileno())


def _dead_connection() -> socket.socket:
    """Over TCP, since pools ask a connection for its peer's port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (ours := socket.socket()).connect(listener.getsockname())
        listener.accept()[0].close()
    return ours


def _silent_listener() -> socket.socket:
    ours, theirs = socket.socketpair()
    theirs.detach()
    return ours


def let_go(found: list[Descriptor], frozen_copies: dict[int, int]) -> None:
    """A dead socket reads as closed, so pools reconnect. A listener's stand-in just stays silent."""
    for one in found:
        if one.number in frozen_copies:
            put_at(frozen_copies[one.number], one.number)
        elif one.kind in ("channel", "listener"):
            ours = _dead_connection() if one.kind == "channel" else _silent_listener()
            ours.setblocking(os.get_blocking(one.number))
            put_at(ours.detach(), one.number)
        else:
            put_at(os.open(os.devnull, os.O_RDONLY), one.number)


@contextmanager
def discarding(found: list[Descriptor]) -> Iterator[None]:
    """What is flushed to these meanwhile goes nowhere. The parent writes it."""
    for one in found:
        put_at(os.open(os.devnull, os.O_WRONLY), one.number)
    yield
    let_go([one._replace(kind="file") for one in found], {})


def reopen(found: list[Descriptor], relocated: Relocation) -> None:
    for one in found:
        if one.kind == "unlinked":
            new = private_copy(one.number)
        elif one.kind == "file":
            own = relocated(one.path)
            shared_log = own is None and one.flags & os.O_ACCMODE == os.O_WRONLY
            try:
                new = os.open(own or one.path, one.flags | (os.O_APPEND if shared_log else 0))
            except OSError as error:
                print(f"forkmind: {one.path} cannot be opened again in this child: {error.strerror}.", file=sys.stderr)
                continue
        else:
            continue
        if one.offset:
            os.lseek(new, one.offset, os.SEEK_SET)
        put_at(new, one.number)


def shared_mappings() -> list[list[str]]:
    """Each as its range, permissions, offset, device, inode and path. Only Linux tells."""
    with suppress(OSError):
        lines = (os.fsdecode(line).split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines())
        return [fields for fields in lines if fields[1].endswith("s") and len(fields) == 6]
    return []


def remap(mappings: list[list[str]], relocated: Relocation) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    for addresses, permissions, offset, _, _, path in mappings:
        if (own := relocated(path)) and Path(own).exists():
            (start, end), writes = (int(one, 16) for one in addresses.split("-")), "w" in permissions
            with Path(own).open("r+b" if writes else "rb") as file:
                access = mmap.PROT_READ | (mmap.PROT_WRITE if writes else 0)
                if (
                    libc.mmap(start, end - start, access, mmap.MAP_SHARED | _MAP_FIXED, file.fileno(), int(offset, 16))
                    != start
                ):
                    raise OSError(ctypes.get_errno(), f"Cannot map {own} again")
