"""What a response says that its price depends on, as the provider wrote it."""

from msgspec import Struct


class Bill(Struct, frozen=True, kw_only=True):
    """All that a call is charged for."""

    stated_charge: float | None = None  # In US dollars.
