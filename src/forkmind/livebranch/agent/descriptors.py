"""Open descriptors across a fork. A snapshot lets go of them all, and a child opens its own under the same numbers."""

import ctypes
import errno
import fcntl
import mmap
import os
import socket
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from forkmind.livebranch.agent.link import BranchError

Kind = Literal[
    "file",  # A file or a folder with a path.
    "unlinked",  # A file that has been deleted, such as a temporary one.
    "channel",  # A pipe or a connected socket.
    "listener",  # A listening socket.
    "poller",  # epoll, kqueue and the like.
]
Relocation = Callable[[str], str | None]  # Maps a workspace path to the child's own, and any other to None.

_MAP_FIXED = 0x10
_LAST_CHUNK_BYTES = len(b"0\r\n\r\n")  # What a client may leave unread of a chunked reply that it has finished.


class Descriptor(NamedTuple):
    """An open file descriptor, as it was before the fork."""

    number: int
    kind: Kind
    path: str = ""
    flags: int = 0
    offset: int = 0

    @property
    def writes(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    @property
    def only_writes(self) -> bool:
        return self.flags & os.O_ACCMODE == os.O_WRONLY


@dataclass(frozen=True, kw_only=True)
class SharedMapping:
    """A file that is mapped into memory so that writes reach the file."""

    start: int
    end: int
    writable: bool
    offset: int
    path: str


def _path_of(number: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(number, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{number}")  # noqa: PTH115  pathlib is slow for the pause.


@contextmanager
def _as_socket(number: int) -> Iterator[socket.socket]:
    """Use a descriptor as a socket that does not block, and leave it as it was."""
    was_blocking = os.get_blocking(number)
    borrowed = socket.socket(fileno=number)
    try:
        borrowed.setblocking(False)
        yield borrowed
    finally:
        borrowed.detach()
        os.set_blocking(number, was_blocking)


def _is_listening(candidate: socket.socket) -> bool:
    """Whether a socket accepts connections. macOS will not say, so there it is a stream with an address and no peer."""
    with suppress(OSError):
        return bool(candidate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
    address = candidate.getsockname()
    is_bound = bool(address[1] if isinstance(address, tuple) else address)
    try:
        candidate.getpeername()
    except OSError as error:
        return error.errno == errno.ENOTCONN and is_bound and candidate.type == socket.SOCK_STREAM
    return False


def _socket_kind(number: int, proxy_ports: Collection[int]) -> Kind:
    """Tell a listener from a connection. Raises BranchError for a connection that holds an unread reply."""
    with _as_socket(number) as borrowed, suppress(OSError):
        if _is_listening(borrowed):
            return "listener"
        to_proxy = borrowed.family == socket.AF_INET and borrowed.getpeername()[1] in proxy_ports
        if to_proxy and len(borrowed.recv(_LAST_CHUNK_BYTES + 1, socket.MSG_PEEK)) > _LAST_CHUNK_BYTES:
            raise BranchError("A model's reply is still being read, and no child could read the rest. Finish it first.")
    return "channel"


def survey(proxy_ports: Collection[int]) -> list[Descriptor]:
    """List the open descriptors, but for the three standard ones and devices, which are left as they are.

    This is done before the fork, since an offset moves on with the parent.
    """
    descriptors = []
    for name in os.listdir("/dev/fd"):  # noqa: PTH208
        number = int(name)
        if number <= 2:
            continue
        with suppress(OSError):
            if descriptor := _describe(number, proxy_ports):
                descriptors.append(descriptor)
    return descriptors


def _describe(number: int, proxy_ports: Collection[int]) -> Descriptor | None:
    status = os.fstat(number)
    if stat.S_ISSOCK(status.st_mode):
        return Descriptor(number, _socket_kind(number, proxy_ports))
    if stat.S_ISFIFO(status.st_mode):
        return Descriptor(number, "channel")
    if stat.S_ISCHR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
        return Descriptor(number, "poller")
    path = _path_of(number)
    if path.startswith("anon_inode:"):
        return Descriptor(number, "poller")
    offset = os.lseek(number, 0, os.SEEK_CUR) if stat.S_ISREG(status.st_mode) else 0
    kind: Kind = "file" if status.st_nlink else "unlinked"
    return Descriptor(number=number, kind=kind, path=path, flags=fcntl.fcntl(number, fcntl.F_GETFL), offset=offset)


def put_at(new: int, number: int) -> None:
    """Move the descriptor `new` to `number`, in place of what was there."""
    os.dup2(new, number, inheritable=os.get_inheritable(number))
    os.close(new)


def private_copy(number: int) -> int:
    """Copy an open file into a temporary one, and return the copy's descriptor."""
    with tempfile.TemporaryFile() as copy:
        while chunk := os.pread(number, 1 << 20, copy.tell()):
            copy.write(chunk)
        copy.flush()
        return os.dup(copy.fileno())


def _dead_connection() -> socket.socket:
    """Make a socket that reads as closed, so that pools reconnect. It is TCP, since they ask for the peer's port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connection = socket.socket()
        connection.connect(listener.getsockname())
        peer, _ = listener.accept()
        peer.close()
    return connection


def _silent_listener() -> socket.socket:
    """Make a socket on which nothing ever arrives."""
    silent, peer = socket.socketpair()
    peer.detach()
    return silent


def _is_open(number: int) -> bool:
    try:
        os.fstat(number)
    except OSError:
        return False
    return True


def disconnect(descriptors: list[Descriptor], unlinked_copies: dict[int, int]) -> None:
    """Put something harmless under each descriptor's number. A deleted file is replaced by its copy."""
    inherited = [descriptor for descriptor in descriptors if _is_open(descriptor.number)]  # A kqueue never is.
    for descriptor in inherited:
        number = descriptor.number
        if number in unlinked_copies:
            put_at(unlinked_copies[number], number)
        elif descriptor.kind in ("channel", "listener"):
            replacement = _dead_connection() if descriptor.kind == "channel" else _silent_listener()
            replacement.setblocking(os.get_blocking(number))
            put_at(replacement.detach(), number)
        else:
            put_at(os.open(os.devnull, os.O_RDONLY), number)


@contextmanager
def discarding(files: list[Descriptor]) -> Iterator[None]:
    """Discard what is written to these descriptors during the block. Afterwards they refuse writes again."""
    for descriptor in files:
        put_at(os.open(os.devnull, os.O_WRONLY), descriptor.number)
    yield
    for descriptor in files:
        put_at(os.open(os.devnull, os.O_RDONLY), descriptor.number)


def reopen(descriptors: list[Descriptor], relocate: Relocation) -> None:
    """Open each file again in a child, under its old number and at its old offset."""
    for descriptor in descriptors:
        if descriptor.kind == "unlinked":
            new = private_copy(descriptor.number)
        elif descriptor.kind == "file":
            own_path = relocate(descriptor.path)
            flags = descriptor.flags
            if own_path is None and descriptor.only_writes:  # A shared log, where no child must overwrite another.
                flags |= os.O_APPEND
            try:
                new = os.open(own_path or descriptor.path, flags)
            except OSError as error:
                warning = f"forkmind: {descriptor.path} cannot be opened again in this child: {error.strerror}."
                print(warning, file=sys.stderr)
                continue
        else:
            continue
        if descriptor.offset:
            os.lseek(new, descriptor.offset, os.SEEK_SET)
        put_at(new, descriptor.number)


def shared_mappings() -> list[SharedMapping]:
    """List the files that are mapped as shared. Only Linux tells."""
    try:
        lines = Path("/proc/self/maps").read_bytes().splitlines()
    except OSError:
        return []
    mappings = []
    for line in lines:
        fields = os.fsdecode(line).split(maxsplit=5)
        if len(fields) < 6:  # It has no path.
            continue
        addresses, permissions, offset, _device, _inode, path = fields
        if permissions.endswith("s"):
            start, end = addresses.split("-")
            mapping = SharedMapping(
                start=int(start, 16), end=int(end, 16), writable="w" in permissions, offset=int(offset, 16), path=path
            )
            mappings.append(mapping)
    return mappings


def remap(mappings: list[SharedMapping], relocate: Relocation) -> None:
    """Map the child's own copy of each workspace file at the address that the parent's had."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    for mapping in mappings:
        own_path = relocate(mapping.path)
        if not own_path or not Path(own_path).exists():
            continue
        length = mapping.end - mapping.start
        protection = mmap.PROT_READ | mmap.PROT_WRITE if mapping.writable else mmap.PROT_READ
        flags = mmap.MAP_SHARED | _MAP_FIXED
        with Path(own_path).open("r+b" if mapping.writable else "rb") as file:
            address = libc.mmap(mapping.start, length, protection, flags, file.fileno(), mapping.offset)
            if address != mapping.start:
                raise OSError(ctypes.get_errno(), f"Cannot map {own_path} again")
