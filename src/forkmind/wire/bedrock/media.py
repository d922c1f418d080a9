"""Images, documents and sound, between Bedrock's blocks and neutral form."""

import hashlib

from forkmind.wire.jsontext import Json, as_object, as_text
from forkmind.wire.neutral import Media, Opaque, Part, Text

_IMAGE_TYPES = {name: f"image/{name}" for name in ("png", "jpeg", "gif", "webp")}
_DOCUMENT_TYPES = {
    "pdf": "application/pdf",
    "csv": "text/csv",
    "html": "text/html",
    "md": "text/markdown",
    "txt": "text/plain",
    "doc": "application/msword",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "xls": "application/vnd.ms-excel",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
MEDIA_KINDS = ("image", "document", "video", "audio")


def read_media(kind: str, fields: Json) -> Part:
    """The content of a block of one of the `MEDIA_KINDS`."""
    source = as_object(fields.get("source"))
    if "text" in source:
        return Text(as_text(source["text"]))
    url = as_text(as_object(source.get("s3Location")).get("uri"))
    if data := as_text(source.get("bytes")):
        file_format = as_text(fields.get("format"))
        url = f"data:{_DOCUMENT_TYPES.get(file_format, f'{kind}/{file_format}')};base64,{data}"
    if not url:
        return Opaque(kind, {kind: fields})
    if kind == "image":
        return Media("image", url)
    return Media("audio" if kind == "audio" else "file", url)


def render_media(media: Media, lost: list[str]) -> Json | None:
    """The block for an inline image or document. Bedrock fetches no URL."""
    if not media.url.startswith("data:"):
        lost.append(f"a linked {media.kind}")
        return None
    media_type, _, data = media.url.removeprefix("data:").partition(";base64,")
    for file_format, known_type in _IMAGE_TYPES.items():
        if media_type == known_type:
            return {"image": {"format": file_format, "source": {"bytes": data}}}
    for file_format, known_type in _DOCUMENT_TYPES.items():
        if media_type == known_type:
            digest = hashlib.sha256(data.encode(errors="replace")).hexdigest()[:8]  # Each needs a name of its own.
            return {"document": {"format": file_format, "name": f"Document {digest}", "source": {"bytes": data}}}
    lost.append("audio" if media.kind == "audio" else f"a file of the type {media_type[:80]}")
    return None
