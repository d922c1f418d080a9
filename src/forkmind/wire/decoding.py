"""Decoding the requests of one conversation, each of which repeats most of the one before it."""

from typing import Any

import msgspec

from forkmind.wire.jsontext import MAX_DEPTH, Json, loads, loads_or_text

_FIELD_TEXTS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEM_TEXTS = msgspec.json.Decoder(list[msgspec.Raw])


class RequestDecoder:
    """Decodes requests in turn. A field or an item that the last request had in the same place is not decoded again.

    The two requests then hold the very same object, so nothing may change it.
    """

    def __init__(self) -> None:
        self._field_texts: dict[str, msgspec.Raw] = {}
        self._fields: Json = {}
        self._item_texts: list[msgspec.Raw] = []
        self._items: list[Any] = []

    def decode(self, body: bytes, history_field: str) -> Any:
        """The same value as `loads_or_text` gives."""
        try:
            return self._decode_object(body, history_field)
        except (ValueError, RecursionError):  # It is no object, or msgspec refuses something that JSON allows.
            return loads_or_text(body)

    def _decode_object(self, body: bytes, history_field: str) -> Json:
        field_texts = _FIELD_TEXTS.decode(body)
        fields: Json = {}
        for name, text in field_texts.items():
            if name == history_field and memoryview(text)[0] == ord("["):
                fields[name] = self._decode_items(text)
            elif text == self._field_texts.get(name):
                fields[name] = self._fields[name]
            else:
                fields[name] = loads(bytes(text), MAX_DEPTH - 1)
        self._field_texts = field_texts
        self._fields = fields
        return fields

    def _decode_items(self, history_text: msgspec.Raw) -> list[Any]:
        texts = _ITEM_TEXTS.decode(history_text)
        items = [
            last_item if text == last_text else _decode_item(text)
            for text, last_text, last_item in zip(texts, self._item_texts, self._items, strict=False)
        ]
        items += map(_decode_item, texts[len(items) :])
        self._item_texts = texts
        self._items = items
        return items


def _decode_item(text: msgspec.Raw) -> Any:
    return loads(bytes(text), MAX_DEPTH - 2)
