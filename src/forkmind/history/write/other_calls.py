"""The one way that other calls enter the store. Adding one again changes nothing."""

from collections.abc import Sequence

from forkmind.history.other_calls import NewOtherCall
from forkmind.store import other_calls
from forkmind.store.database import Connection
from forkmind.store.other_calls import OtherCallRow
from forkmind.store.packing import pack
from forkmind.store.rows import storable, storable_author
from forkmind.wire.jsontext import dumps

_MAX_MODEL_CHARACTERS = 200


def append_other_calls(connection: Connection, calls: Sequence[NewOtherCall]) -> int:
    """Store the calls. Returns how many were new."""
    stored_ids = other_calls.stored_ids(connection, [call.meta.id for call in calls])
    new_by_id = {call.meta.id: call for call in calls if call.meta.id not in stored_ids}
    other_calls.add(connection, [_row_of(call) for call in new_by_id.values()])
    return len(new_by_id)


def _row_of(call: NewOtherCall) -> OtherCallRow:
    meta = call.meta
    return OtherCallRow(
        id=meta.id,
        run_id=meta.run,
        started_us=meta.started_us,
        model=storable(meta.model[:_MAX_MODEL_CHARACTERS]) if meta.model else None,
        input_tokens=meta.input_tokens,
        output_tokens=meta.output_tokens,
        cached_tokens=meta.cached_tokens,
        cost=meta.cost,
        record=dumps(meta),
        request=pack(call.request),
        body=call.body.packed(),
        author=storable_author(meta.author),
    )
