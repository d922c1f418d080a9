"""The routes for capsules, under `/api/context`. They keep npm ForkMind's shapes."""

import asyncio
from typing import Any

from fastapi import FastAPI, Request, Response

from forkmind.capsules import bundles, forgetting, reading, replicas, saving
from forkmind.capsules.bundles import MAX_BUNDLE_BYTES
from forkmind.capsules.content import checked_content
from forkmind.capsules.holders import find_holders
from forkmind.capsules.models import (
    Capsule,
    CapsuleCheck,
    CapsulePage,
    CapsuleStats,
    Forgotten,
    Holders,
    Messages,
    Replica,
    Restored,
    Saved,
    Synced,
)
from forkmind.capsules.sources import source_refs
from forkmind.capsules.vault import Vault
from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.paging import MAX_LIMIT
from forkmind.server.route_support import CodedProblem, Schemas, json_response, read_body
from forkmind.settings import Settings
from forkmind.store.database import Database


class SaveRequest(Model, frozen=True):
    """What to save in a capsule. Give `items` or `fromNodeId`. Without a `digest` the capsule is private."""

    title: str | None = None
    items: list[dict[str, Any]] | None = None
    digest: str | None = None
    source_node_ids: list[str] | None = None
    from_node_id: str | None = None


class ExportRequest(Model, frozen=True):
    """The passphrase to encrypt a bundle with."""

    passphrase: str = ""


class ImportRequest(Model, frozen=True):
    """An exported bundle, and its passphrase."""

    bundle: Any = None
    passphrase: str = ""


class Confirmation(Model, frozen=True):
    """The capsule's id again, to confirm that it is to be forgotten."""

    confirm: str | None = None


class Replicas(Model, frozen=True):
    """The folders that capsules are mirrored to."""

    replicas: list[Replica]


def add_capsule_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    vault = Vault(settings)

    def documented(returns: Any, takes: Any = None, status: int = 200) -> dict[str, Any]:
        """`schemas.of`, with these routes' shape of an error."""
        return schemas.of(returns, takes, status=status, problem=CodedProblem)

    def save(body: SaveRequest) -> Saved:
        if body.from_node_id is None:
            content = checked_content(body.items, body.title, body.digest, body.source_node_ids)
            return saving.save(vault, content)
        if body.items:
            raise InputError("The body has both `items` and `fromNodeId`. Give one of them.")
        return saving.save_node(vault, database, body.from_node_id, body.title, body.digest)

    @app.post("/api/context", **documented(Saved, SaveRequest, 201))
    async def save_capsule(request: Request) -> Response:
        """Save messages, or a node's conversation. It answers once the capsule has been read back."""
        body = await read_body(request, SaveRequest)
        saved = await asyncio.to_thread(save, body)
        return json_response(saved, 201)

    @app.get("/api/context", **documented(CapsulePage))
    def list_capsules(q: str = "", limit: int = MAX_LIMIT, cursor: str | None = None) -> Response:
        """Newest first."""
        return json_response(reading.list_capsules(vault, q, limit, cursor))

    @app.get("/api/context/stats", **documented(CapsuleStats))
    def get_capsule_stats() -> Response:
        return json_response(reading.stats(vault))

    @app.get("/api/context/replicas", **documented(Replicas))
    def list_replicas() -> Response:
        return json_response(Replicas(replicas.statuses(vault)))

    @app.post("/api/context/replicas/sync", **documented(Synced))
    def sync_replicas() -> Response:
        """Repair every copy in reach, and carry tombstones to the replicas."""
        return json_response(replicas.sync(vault))

    @app.post("/api/context/import", **documented(Saved, ImportRequest, 201))
    async def import_capsule(request: Request) -> Response:
        body = await read_body(request, ImportRequest, MAX_BUNDLE_BYTES)
        saved = await asyncio.to_thread(bundles.import_bundle, vault, body.bundle, body.passphrase)
        return json_response(saved, 201)

    @app.get("/api/context/{id}", **documented(Restored))
    def restore_capsule(id: str, grep: str | None = None) -> Response:
        """Its items, or those that hold `grep`."""
        return json_response(reading.restore(vault, id, grep))

    @app.get("/api/context/{id}/digest", **documented(Capsule))
    def get_capsule_digest(id: str) -> Response:
        """Its digest and segment map, once every segment has verified."""
        return json_response(reading.describe(vault, id))

    @app.get("/api/context/{id}/segment/{segment}", **documented(dict[str, Any]))
    def get_capsule_segment(id: str, segment: str) -> Response:
        return json_response(reading.segments(vault, id, [segment])[0])

    @app.get("/api/context/{id}/messages", **documented(Messages))
    def get_capsule_messages(id: str, dialect: str | None = None) -> Response:
        """Ready to send."""
        return json_response(reading.messages(vault, id, dialect))

    @app.get("/api/context/{id}/holders", **documented(Holders))
    def get_capsule_holders(id: str) -> Response:
        """What else holds its text, and would keep it if the capsule were forgotten."""
        return json_response(find_holders(vault, database, id))

    @app.get("/api/ui/capsule-sources/{id}", **documented(list[str]))
    def list_capsule_sources(id: str) -> Response:
        return json_response(source_refs(vault, database, id))

    @app.post("/api/context/{id}/verify", **documented(CapsuleCheck))
    def verify_capsule(id: str) -> Response:
        return json_response(reading.verify(vault, id))

    @app.post("/api/context/{id}/export", **documented(dict[str, Any], ExportRequest))
    async def export_capsule(id: str, request: Request) -> Response:
        body = await read_body(request, ExportRequest)
        return json_response(await asyncio.to_thread(bundles.export_bundle, vault, id, body.passphrase))

    @app.delete("/api/context/{id}", **documented(Forgotten, Confirmation))
    async def forget_capsule(id: str, request: Request) -> Response:
        """Destroy it for good. `confirm` repeats the id."""
        body = await read_body(request, Confirmation)
        return json_response(await asyncio.to_thread(forgetting.forget, vault, database, id, body.confirm))
