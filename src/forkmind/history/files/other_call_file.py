"""An other call as one JSON document, which is how it waits in the spool. Its bodies are packed, and in base64."""

import msgspec

from forkmind.errors import InputError, StoreError
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.store.packing import CompressedBody, pack, unpack
from forkmind.wire import jsontext

_OPENING = b'{"otherCall":'


class _OtherCallFile(msgspec.Struct, kw_only=True, rename="camel"):
    """The document. Its first field tells it from a node's or a run's."""

    other_call: OtherCallMeta
    request: bytes
    body: bytes


def is_other_call_file(text: bytes) -> bool:
    return text.startswith(_OPENING)


def encode_other_call(call: NewOtherCall) -> bytes:
    file = _OtherCallFile(other_call=call.meta, request=pack(call.request), body=call.body.packed())
    return jsontext.dumps(msgspec.to_builtins(file))


def decode_other_call_file(text: bytes) -> NewOtherCall:
    """Raises InputError with the reason, for the caller to put a file's name to."""
    try:
        file = msgspec.convert(jsontext.loads(text), _OtherCallFile)
        return NewOtherCall(meta=file.other_call, request=unpack(file.request), body=CompressedBody(unpack(file.body)))
    except (ValueError, StoreError) as error:
        raise InputError(f"it is not a recorded call ({error})") from error
