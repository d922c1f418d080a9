"""The one path that every call takes, whether a client made it or ForkMind did. `Sender.send` tells it in order."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import copy
from functools import partial

from forkmind.capture.call import Call, Caller
from forkmind.capture.hooks import Hook
from forkmind.capture.other_call import OtherCall
from forkmind.capture.recorder.in_flight import InFlightCalls
from forkmind.capture.recorder.other_relay import OtherRelay
from forkmind.capture.recorder.parent_lookup import ParentLookup
from forkmind.capture.recorder.recorder import Recorder
from forkmind.capture.recorder.relay import Relay
from forkmind.capture.recorder.signing import CallSigner
from forkmind.capture.request_thread import RequestThread
from forkmind.errors import UpstreamError
from forkmind.history.clock import now_us
from forkmind.history.files.nodefile import key_for
from forkmind.history.other_calls import NewOtherCall, OtherCallKind, OtherCallMeta
from forkmind.history.records import AttemptMeta, NewAttempt, new_attempt_id
from forkmind.history.requests import ID_LENGTH, Request, RequestParser
from forkmind.history.write.lineage import Parent
from forkmind.masking.names import secrets_in_request
from forkmind.providers import credentials
from forkmind.providers.answer import Answer, error_answer
from forkmind.providers.client import UpstreamClient
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.store.packing import CompressedBody
from forkmind.wire.replies import ReplyReader

_PARSE_IN_THREAD_BYTES = 512 << 10  # Parsing a larger body on the event loop could hold up other calls.


class Sender:
    """Sends calls upstream and records them. It belongs to the event loop that it is made on."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        run_id: str | None = None,
        *,
        server: bool = False,
        author: str | None = None,
    ) -> None:
        """Calls have this run and this author unless they name another. A `server` may start a commit process."""
        self.author = author
        self._run_id = run_id
        self._last_step = 0
        self._parser = RequestParser()
        self._parsing_thread = RequestThread("forkmind-parse")
        self._parents = ParentLookup(database)
        self._signer = CallSigner(settings, server=server)
        self.client = UpstreamClient(settings)
        self.recorder = Recorder(
            database, self._parents, mirror_json=settings.mirror_json, own_prices=settings.prices, server=server
        )
        self.in_flight = InFlightCalls(database.folder)

    def for_run(self, run_id: str) -> "Sender":
        """A sender for another run's calls. It shares this one's connections and recorder, and is closed with it."""
        sender = copy(self)
        sender._run_id = run_id
        sender._last_step = 0
        return sender

    def for_author(self, author: str | None) -> "Sender":
        """A sender for one user's calls. It too shares this one's connections and recorder."""
        sender = copy(self)
        sender.author = author
        return sender

    async def send(self, call: Call, caller: Caller, hooks: Sequence[Hook] = ()) -> NewAttempt:
        """Relay the answer to `caller` as it arrives, but hold its last bytes until the attempt is committed."""
        attempt = None
        with ExitStack() as cleanup:
            try:
                for hook in hooks:
                    await hook.before_send(call)
                if call.labels.run in (None, self._run_id):
                    self._last_step = max(self._last_step, call.labels.step or 0)
                self.client.check(call.provider)
                await self._signer.sign(call)
                attempt = await self._new_attempt(call)
                for hook in hooks:
                    await hook.after_placing(call, attempt)
                cleanup.enter_context(self.in_flight.showing(attempt))
                relay = Relay(call, caller, attempt, self.client, self._parents)
                cleanup.enter_context(closing(relay))
                await self._relay_and_commit(relay, attempt)
            finally:
                for hook in hooks:
                    await hook.after_commit(call, attempt)
            await relay.release_last_bytes()
        return attempt

    def new_other_call(self, kind: OtherCallKind, request: bytes = b"") -> NewOtherCall:
        """The record of an other call that begins now, in this sender's run. The caller fills in the rest."""
        started_us = now_us()
        meta = OtherCallMeta(
            id=new_attempt_id(started_us),
            started_us=started_us,
            kind=kind,
            run=self._run_id,
            author=self.author,
            after_step=self._last_step,
        )
        return NewOtherCall(meta=meta, request=request)

    async def send_other(self, call: OtherCall, caller: Caller, hooks: Sequence[Hook] = ()) -> None:
        """Send and record a request to a provider that is no model's turn, in the same way as `send` does a turn."""
        _describe_other(call)
        relay = OtherRelay(
            call.record,
            caller,
            partial(self._answer_other, call),
            secrets=secrets_in_request(call.headers, call.query, call.provider.parts.query),
            reader_for=partial(ReplyReader, call.endpoint.dialect),
        )
        with closing(relay):
            try:
                for hook in hooks:
                    await hook.before_other(call)
                self.client.check(call.provider)
                await self._signer.sign_other(call)
                await self._relay_and_commit_other(relay)
            finally:
                for hook in hooks:
                    await hook.after_other(call)
            await relay.release_last_bytes()

    async def _answer_other(self, call: OtherCall) -> Answer:
        if call.answer:
            return call.answer
        try:
            return await self.client.send(call.provider, call.method, call.path, call.query, call.headers, call.body)
        except UpstreamError as error:
            call.record.meta.ending = "unreachable"
            return error_answer(call.dialect, 502, "upstream_unreachable", str(error))

    async def relay_other(self, relay: OtherRelay) -> None:
        """Relay the answer to an other call as it arrives, but hold its last bytes until the call is committed."""
        with closing(relay):
            await self._relay_and_commit_other(relay)
            await relay.release_last_bytes()

    async def _relay_and_commit_other(self, relay: OtherRelay) -> None:
        try:
            await relay.all_but_last_bytes()
        finally:
            await self.recorder.commit_other(relay.call)

    async def _relay_and_commit(self, relay: Relay, attempt: NewAttempt) -> None:
        self.recorder.begin(attempt)
        try:
            await relay.all_but_last_bytes()
        finally:  # However the call ended, it is recorded as far as it got.
            await self.recorder.commit(attempt)

    async def _new_attempt(self, call: Call) -> NewAttempt:
        """Parse the request and find its parent. Those two decide the node's id."""
        started_us = now_us()
        run_id = call.labels.run or self._run_id
        request = await self._parse(call, call.content)
        original = await self._parse(call, call.original) if call.original else None
        parent = call.placement.parent or await self._parents.find(original or request, call, run_id)

        if request.has_too_many_parts:
            call.notes.append("The request has too many messages or values to be searched, or placed by its content.")

        key = request.key_under(parent.node_id)
        node_id = key[:ID_LENGTH]
        source = call.placement.made_from
        if source and source.key == key_for(source.id, key):  # The same node again, which may have an imported id.
            node_id, key = source.id, source.key
        return NewAttempt(
            key=key,
            node_id=node_id,
            parent_id=parent.node_id,
            created_us=started_us,
            request=request,
            meta=_meta_of(call, request, parent, run_id, started_us, call.labels.author or self.author),
            body=CompressedBody(),
            original=original,
        )

    async def _parse(self, call: Call, content: bytes) -> Request:
        if len(content) > _PARSE_IN_THREAD_BYTES:
            return await self._parsing_thread.run(partial(self._parser.parse, call.dialect, content, call.path))
        return self._parser.parse(call.dialect, content, call.path)

    async def close(self) -> None:
        """Returns when every attempt is stored, or is as safe as it can be made."""
        self.in_flight.close()
        await self.client.close()
        await self.recorder.close()
        self._parents.close()


def _describe_other(call: OtherCall) -> None:
    """Put what may be stored of the request into the call's record. The relay adds the rest."""
    meta = call.record.meta
    meta.author = call.author or meta.author
    meta.method = call.method
    meta.provider = call.provider.name
    meta.upstream = call.provider.upstream
    meta.path = call.path
    query = call.query or call.provider.parts.query
    meta.query = credentials.storable_query(query, credentials.KEPT_QUERY_OF_OTHER_CALLS)
    meta.headers = credentials.storable_request_headers(call.headers)


def _meta_of(
    call: Call, request: Request, parent: Parent, run_id: str | None, started_us: int, author: str | None
) -> AttemptMeta:
    """What is known of an attempt before its answer. The relay adds the rest."""
    labels = call.labels
    return AttemptMeta(
        id=new_attempt_id(started_us),
        started_us=started_us,
        provider=call.provider.name,
        upstream=call.provider.upstream,
        route=call.provider.route,
        path=call.path,
        original_path=call.original_path,
        query=call.stored_query,
        headers=credentials.storable_request_headers(call.headers),
        account=credentials.account_headers(call.headers),
        stream=request.head.stream,
        cost=0.0 if labels.served_from or labels.dictated else None,
        run=run_id,
        author=author,
        test=labels.test,
        probe=labels.probe,
        step=labels.step,
        parent_rule=parent.rule,
        parent_attempt=parent.attempt_id,
        fork_of=labels.fork_of,
        replay_of=labels.replay_of,
        source_attempt=labels.source_attempt,
        served_from=labels.served_from,
        drifted=labels.drifted,
        dictated=labels.dictated,
        unsent=labels.unsent,
        received=labels.received,
        offloaded=labels.offloaded,
        notes=call.notes,
    )
