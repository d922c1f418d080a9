"""Saving the named tokens of a damaged store, without bringing a revoked one back."""

from forkmind.store import tokens
from forkmind.store.database import Connection
from forkmind.store.engines.sqlite_remains import Remains
from forkmind.store.tokens import TokenRow


def salvage_tokens(remains: Remains, target: Connection) -> None:
    """Store the last state of each name's token. A damaged file can hold earlier states of a row too."""
    for row in sorted(remains.tokens, key=_order_of_states):
        if "\0" not in row.name:
            tokens.put(target, row)


def _order_of_states(row: TokenRow) -> tuple[int, bool]:
    return row.created_us, row.revoked_us is not None
