"""The routes that share a run: the list of what would go in, the packed file and the page."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from fastapi import FastAPI, Response
from fastapi.responses import StreamingResponse

from forkmind.server.route_support import Schemas, json_response
from forkmind.settings import Settings
from forkmind.sharing.models import ShareListing, ShareOptions
from forkmind.sharing.packed import write_shared
from forkmind.sharing.page.writing import plan_page, render_page
from forkmind.sharing.plan import plan_share
from forkmind.store.database import Database

_BYTES = "application/octet-stream"
_CHUNK_BYTES = 1 << 20


def add_share_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    @app.get("/api/share", **schemas.of(ShareListing))
    def get_share_listing(run: str, files: bool = True, redact: bool = False) -> Response:
        """What a share of a run would hold, and what in it looks like a secret."""
        return json_response(plan_share(settings, database, run, ShareOptions(files=files, redact=redact)).listing)

    @app.get("/api/share/file", **schemas.of(str, media_type=_BYTES))
    def get_shared_file(run: str, files: bool = True, redact: bool = False) -> Response:
        """The run as a packed file. It is made whole before its first byte is sent."""
        plan = plan_share(settings, database, run, ShareOptions(files=files, redact=redact))
        with ExitStack() as unless_sent:
            file = unless_sent.enter_context(tempfile.TemporaryFile())
            write_shared(plan, file)
            unless_sent.pop_all()
        headers = _download_headers(plan.listing, ".forkmind") | {"content-length": str(file.tell())}
        return StreamingResponse(_chunks_of(file), headers=headers, media_type=_BYTES)

    @app.get("/api/share/page", **schemas.of(str, media_type=_BYTES))
    def get_shared_page(run: str, files: bool = True, redact: bool = True) -> Response:
        """The run as one HTML file, to be saved and then opened."""
        plan = plan_page(settings, database, run, ShareOptions(files=files, redact=redact))
        return Response(render_page(plan), headers=_download_headers(plan.listing, ".html"), media_type=_BYTES)


def _download_headers(listing: ShareListing, suffix: str) -> dict[str, str]:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", listing.name or "").strip("-") or listing.run
    return {
        "content-disposition": f'attachment; filename="{name}{suffix}"',
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
    }


def _chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
