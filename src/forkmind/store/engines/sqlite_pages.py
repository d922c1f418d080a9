"""Reads the rows of a damaged SQLite file page by page, without SQLite and without writing.

SQLite finds a row from the top of a tree, so one lost page hides every page below it, and it does not open a file that
was cut short. Here each page of rows is read by itself. The format is at https://sqlite.org/fileformat2.html.
"""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

_USUAL_PAGE_BYTES = 4096
_PAGE_SIZES = [1 << power for power in range(9, 17)]
_FILE_HEADER_BYTES = 100
_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_LOG_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}  # Of its checksums, by its first bytes.
_TABLE_BRANCH = 5
_TABLE_LEAF = 13
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # By serial type.
_CONSTANTS = {0: None, 8: 0, 9: 1}
_REAL = 7
_FIRST_SIZED_TYPE = 12

# Closing any descriptor of a file drops every lock that SQLite holds on it in this process, so these stay open.
_open_databases: list[IO[bytes]] = []


class Row(NamedTuple):
    """A row of some table. A column that is the row's id is None in `values`."""

    rowid: int
    values: list[Any]


class Pages:
    """The pages of a database, as of the last commit in its log."""

    def __init__(self, database: IO[bytes], log: IO[bytes] | None) -> None:
        self._database = database
        self._log = log
        self._log_offsets: dict[int, int] = {}  # By page number.
        stated_size = int.from_bytes(database.read(_FILE_HEADER_BYTES)[16:18])
        self._size = stated_size if stated_size in _PAGE_SIZES else _USUAL_PAGE_BYTES
        self._count = -(-os.fstat(database.fileno()).st_size // self._size)
        if log:
            self._read_log(log)

    def rows(self) -> Iterator[Row]:
        """Every row that can be read, of any table. Its values may still be damaged."""
        free = self._free_pages()
        for number in range(1, self._count + 1):
            page = self._page(number)
            start = _header_start(number)
            if number in free or page[start] != _TABLE_LEAF:
                continue
            for offset in _cell_offsets(page, start, header_bytes=8):
                if row := self._row_at(page, offset):
                    yield row

    def is_whole(self, root: int) -> bool:
        """Whether every row of the table that starts at this page can be reached and read."""
        seen = set()
        to_visit = [root]
        while to_visit:
            number = to_visit.pop()
            if number in seen:
                return False
            seen.add(number)
            page = self._page(number)
            start = _header_start(number)
            if page[start] == _TABLE_BRANCH:
                offsets = [start + 8, *_cell_offsets(page, start, header_bytes=12)]
                to_visit.extend(_number_at(page, offset) for offset in offsets)
                continue
            if page[start] != _TABLE_LEAF:
                return False
            if not all(self._row_at(page, offset) for offset in _cell_offsets(page, start, header_bytes=8)):
                return False
        return True

    def _page(self, number: int) -> bytes:
        """A page's bytes. What the files lack reads as zeros."""
        data = b""
        if self._log and number in self._log_offsets:
            self._log.seek(self._log_offsets[number])
            data = self._log.read(self._size)
        elif 1 <= number <= self._count:
            self._database.seek((number - 1) * self._size)
            data = self._database.read(self._size)
        return data.ljust(self._size, b"\0")

    def _read_log(self, log: IO[bytes]) -> None:
        """Note where the newest committed version of each page is. The log ends where its checksums stop matching."""
        header = log.read(_LOG_HEADER_BYTES)
        byte_order = _LOG_BYTE_ORDERS.get(header[:4])
        if byte_order is None or len(header) < _LOG_HEADER_BYTES or _number_at(header, 8) not in _PAGE_SIZES:
            return
        self._size = _number_at(header, 8)
        checksum = _checksum(header[:24], byte_order, (0, 0))
        uncommitted = {}
        frame_bytes = _FRAME_HEADER_BYTES + self._size
        while len(frame := log.read(frame_bytes)) == frame_bytes:
            checksum = _checksum(frame[:8] + frame[_FRAME_HEADER_BYTES:], byte_order, checksum)
            if checksum != struct.unpack_from(">II", frame, 16):
                return
            uncommitted[_number_at(frame, 0)] = log.tell() - self._size
            if pages_after_commit := _number_at(frame, 4):
                self._count = pages_after_commit
                self._log_offsets.update(uncommitted)
                uncommitted.clear()

    def _free_pages(self) -> set[int]:
        """The pages that are not in use. They may still hold rows that were deleted."""
        free: set[int] = set()
        trunk = _number_at(self._page(1), 32)
        while trunk and trunk not in free:
            free.add(trunk)
            page = self._page(trunk)
            listed = _number_at(page, 4)
            if listed > self._size // 4 - 2:
                break
            free.update(struct.unpack_from(f">{listed}I", page, 8))
            trunk = _number_at(page, 0)
        return free

    def _row_at(self, page: bytes, offset: int) -> Row | None:
        try:
            size, offset = _varint(page, offset)
            rowid, offset = _varint(page, offset)
            return Row(rowid, _values(self._payload(page, offset, size)))
        except (IndexError, ValueError, struct.error):
            return None

    def _payload(self, page: bytes, offset: int, size: int) -> bytes:
        """A row's bytes, from its own page and from the chain of pages that a long row goes on in."""
        most_local = self._size - 35
        if size <= most_local:
            return page[offset : offset + size]
        least_local = (self._size - 12) * 32 // 255 - 23
        local = least_local + (size - least_local) % (self._size - 4)
        if local > most_local:
            local = least_local
        payload = bytearray(page[offset : offset + local])
        number = _number_at(page, offset + local)
        seen = set()
        while len(payload) < size:
            if not 1 <= number <= self._count or number in seen:
                raise ValueError("the chain is broken")
            seen.add(number)
            overflow = self._page(number)
            payload += overflow[4 : 4 + size - len(payload)]
            number = _number_at(overflow, 0)
        return bytes(payload)


@contextmanager
def open_pages(path: Path) -> Iterator[Pages]:
    """Open a database with its log, if it has one."""
    with ExitStack() as stack:
        database = path.open("rb")
        if sys.platform == "win32":
            stack.enter_context(database)
        else:
            _open_databases.append(database)
        try:
            log = stack.enter_context(path.with_name(f"{path.name}-wal").open("rb"))
        except FileNotFoundError:
            log = None
        yield Pages(database, log)


def _header_start(page_number: int) -> int:
    return _FILE_HEADER_BYTES if page_number == 1 else 0


def _number_at(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 4])


def _cell_offsets(page: bytes, start: int, header_bytes: int) -> tuple[int, ...]:
    stated_count = int.from_bytes(page[start + 3 : start + 5])
    count = min(stated_count, (len(page) - start - header_bytes) // 2)
    return struct.unpack_from(f">{count}H", page, start + header_bytes)


def _checksum(data: bytes, byte_order: str, so_far: tuple[int, int]) -> tuple[int, int]:
    first, second = so_far
    for even, odd in struct.iter_unpack(f"{byte_order}II", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """The number that starts there, and the offset after it. No size or id in a store needs the ninth byte."""
    value = 0
    for position in range(offset, offset + 8):
        value = value << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return value, position + 1
    raise ValueError("the number is too long")


def _values(payload: bytes) -> list[Any]:
    """Decode a row: a header with each value's serial type, and then the values."""
    header_bytes, position = _varint(payload, 0)
    offset = header_bytes
    values = []
    while position < header_bytes:
        serial_type, position = _varint(payload, position)
        value, size = _value_at(payload, offset, serial_type)
        values.append(value)
        offset += size
    if offset != len(payload):
        raise ValueError("the values do not fill the row")
    return values


def _value_at(payload: bytes, offset: int, serial_type: int) -> tuple[object, int]:
    """A value, and how many bytes it takes."""
    if serial_type in _CONSTANTS:
        return _CONSTANTS[serial_type], 0
    if serial_type in _INTEGER_BYTES:
        size = _INTEGER_BYTES[serial_type]
        return int.from_bytes(payload[offset : offset + size], signed=True), size
    if serial_type == _REAL:
        return struct.unpack_from(">d", payload, offset)[0], 8
    if serial_type < _FIRST_SIZED_TYPE:
        raise ValueError("the type is reserved")
    size, is_text = divmod(serial_type - _FIRST_SIZED_TYPE, 2)
    data = payload[offset : offset + size]
    return (data.decode(errors="replace") if is_text else data), size
