"""Times: microseconds inside, ISO 8601 outside."""

import re
import time
from datetime import UTC, datetime, timedelta

from forkmind.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AGE = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhdw])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def now_us() -> int:
    return time.time_ns() // 1000


def to_datetime(moment_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment_us)


def to_iso(moment_us: int) -> str:
    """The time in ISO 8601, with milliseconds and a Z, as JavaScript writes it."""
    return to_datetime(moment_us).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_moment(value: str | datetime) -> int:
    """Read a date, a time (local unless it names a zone), or an age such as `30m`, as microseconds."""
    try:
        return _parse(value, direction=-1)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{str(value)!r} is not a time. Give an age such as 2h, 7d or 4w, or a date such as 2026-03-01T09:30."
        ) from error


def parse_deadline(value: str | datetime) -> int:
    """Read a time as `parse_moment` does, but count a span such as `30m` forward from now."""
    try:
        deadline_us = _parse(value, direction=1)
        to_datetime(deadline_us)  # Raises past the year 9999.
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{str(value)!r} is not a time. Give a span such as 12h, 90d or 4w, or a date such as 2030-03-01."
        ) from error
    return deadline_us


def _parse(value: str | datetime, *, direction: int) -> int:
    if not isinstance(value, str):
        return _to_us(value)
    if span := _AGE.fullmatch(value.strip()):
        amount, unit = span.groups()
        return now_us() + direction * int(float(amount) * _UNIT_SECONDS[unit] * 1e6)
    return _to_us(datetime.fromisoformat(value.strip()))


def _to_us(moment: datetime) -> int:
    return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
