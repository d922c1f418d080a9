"""Times: microseconds inside, ISO 8601 outside."""

import re
import time
from datetime import UTC, datetime, timedelta

from forkmind.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def now_us() -> int:
    return time.time_ns() // 1000


def to_datetime(moment_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment_us)


def to_iso(moment_us: int) -> str:
    """In milliseconds and with a Z, as JavaScript writes it."""
    return to_datetime(moment_us).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_moment(value: str | datetime) -> int:
    """A date, a time (local unless it names a zone), or an age such as `30m`."""
    given = str(value)
    try:
        if isinstance(value, str):
            if age := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhdw])", value.strip()):
                return now_us() - int(float(age[1]) * _UNIT_SECONDS[age[2]] * 1e6)
            value = datetime.fromisoformat(value.strip())
        return (value.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{given!r} is not a time. Give an age such as 2h, 7d or 4w, or a date such as 2026-03-01T09:30."
        ) from error
