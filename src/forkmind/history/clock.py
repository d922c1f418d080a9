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
        if not isinstance(value, str):
            return _to_us(value)
        if age := _AGE.fullmatch(value.strip()):
            amount, unit = age.groups()
            return now_us() - int(float(amount) * _UNIT_SECONDS[unit] * 1e6)
        return _to_us(datetime.fromisoformat(value.strip()))
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{str(value)!r} is not a time. Give an age such as 2h, 7d or 4w, or a date such as 2026-03-01T09:30."
        ) from error


def _to_us(moment: datetime) -> int:
    return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
