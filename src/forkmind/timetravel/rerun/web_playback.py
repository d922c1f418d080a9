"""Answering a program's web requests from a recording."""

import asyncio
import difflib
import hashlib
import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace as replace_field
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from forkmind.capture.launch.companions import Companion
from forkmind.capture.other_cassette import OtherCassette
from forkmind.capture.web.credentials import SELECTING_HEADERS, Credentials
from forkmind.capture.web.request import text_answer
from forkmind.capture.web.traffic import WebHook
from forkmind.errors import ForbiddenError
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta, RecordedOtherCall
from forkmind.history.read.other_calls import other_calls_of
from forkmind.masking.replies import MASK
from forkmind.providers.answer import Answer, ReadyAnswer
from forkmind.timetravel.matching.volatile_shapes import proposed_masks
from forkmind.timetravel.pairing import shared_start
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.rerun.redacted_runs import secret_masking
from forkmind.timetravel.rerun.remedies import ToolMiss
from forkmind.timetravel.volatile_text import TextMasker
from forkmind.wire.jsontext import Json

log = logging.getLogger("forkmind")

_OFFLINE_REMEDY = "This rerun is offline. Record again, ignore what differs, or exclude that host under [http]."
_NO_STATUS = 0  # Of a request whose client left before any answer came.
_PATIENCE_S = 5  # How much longer than when it was recorded a client may take to give up on an answer.
_SHOWN_CHARACTERS = 200
_MOST_COMPARED = 20  # Of the recorded requests, with one that missed.
_READING_METHODS = ("GET", "HEAD", "OPTIONS")


class WebPlayback(WebHook):
    """Serves each web request that the recording holds, and equal ones in their recorded order.

    Any other is refused when offline, and else goes to its server.
    """

    def __init__(
        self,
        recorded: Sequence[RecordedOtherCall],
        masker: TextMasker,
        *,
        offline: bool,
        live_from: int | None,
        on_refusal: Callable[[bytes], object] = lambda key: None,
    ) -> None:
        """Requests go to their servers once the step `live_from` has begun. `on_refusal` gets a refused one's key."""
        self._masker = masker
        self.cassette = OtherCassette(map(_with_status, recorded), lambda call: self._key(call.meta, call.request()))
        self.sent = 0
        self.refusals: list[str] = []  # Why each refused request was refused.
        self.misses: list[ToolMiss] = []
        self._recorded = recorded
        self._offline = offline
        self._live_from = live_from
        self._on_refusal = on_refusal
        self._missed_servers: set[str] = set()
        self._changed_servers: set[str] = set()  # Their recorded answers may no longer hold.

    async def answer(self, call: NewOtherCall, credentials: Credentials) -> Answer | None:
        meta = call.meta
        is_live = self._live_from is not None and meta.after_step >= self._live_from
        if is_live or meta.upstream in self._changed_servers:
            self.sent += 1
            return None
        key = self._key(meta, call.request)
        if recorded := self.cassette.claim(key):
            meta.served_from = recorded.meta.id
            return await _answer_of(recorded, credentials)
        if self._offline:
            reason = self._describe_miss(call, key)
            self._count_refusal(reason, key)
            meta.unsent = True
            return text_answer(400, f"{reason}\n{_OFFLINE_REMEDY}")
        if meta.upstream not in self._missed_servers:
            self._missed_servers.add(meta.upstream)
            log.warning("%s It goes to its server.", self._describe_miss(call, key))
        if meta.method not in _READING_METHODS:
            self._changed_servers.add(meta.upstream)
        self.sent += 1
        return None

    def before_tunnel(self, description: str) -> None:
        if self._offline:
            reason = f"The program opened {description}, which cannot be recorded. Exclude that host to let it pass."
            self._count_refusal(reason, reason.encode())
            raise ForbiddenError(reason)

    def _count_refusal(self, reason: str, key: bytes) -> None:
        if reason not in self.refusals:
            log.warning("%s", reason)
        self.refusals.append(reason)
        self._on_refusal(key)

    def _describe_miss(self, call: NewOtherCall, key: bytes) -> str:
        meta = call.meta
        name = f"The web request {_shown(meta)}"
        line = self._line(meta)
        same_line = [old for old in self._recorded if self._line(old.meta) == line and not old.meta.unsent]
        same = [old for old in same_line if self._key(old.meta, old.request()) == key]
        if any(old.meta.ending == "oversize" for old in same):
            return f"{name} had an answer that was too large to record."
        if same:
            return f"{name} is repeated more often than it was recorded."

        unused = [old for old in self.cassette.unused if old.meta.upstream == meta.upstream][:_MOST_COMPARED]
        self._propose_masks(call, unused)
        if same_line:
            unused_ids = {old.meta.id for old in unused}
            nearest = next((old for old in same_line if old.meta.id in unused_ids), same_line[-1])
            return f"{name} differs from the recorded one in {self._difference(nearest, call)}."
        similar = difflib.get_close_matches(_shown(meta), [_shown(old.meta) for old in unused], n=1)
        return f"{name} is not recorded. The nearest is {similar[0]}." if similar else f"{name} is not recorded."

    def _propose_masks(self, call: NewOtherCall, unused: list[RecordedOtherCall]) -> None:
        """Note the masks with which one of these would have been served, if only a clock or an id differs."""
        new = self._compared(call.meta, call.request)
        proposals = (proposed_masks(self._compared(old.meta, old.request()), new) for old in unused)
        self.misses.append(ToolMiss(name="A web request", masks=next(filter(None, proposals), [])))

    def _difference(self, recorded: RecordedOtherCall, call: NewOtherCall) -> str:
        for name in SELECTING_HEADERS:
            if recorded.meta.headers.get(name) != call.meta.headers.get(name):
                return f"its {name} header"
        old = self._body(recorded.meta, recorded.request())
        new = self._body(call.meta, call.request)
        start = max(0, shared_start(old, new) - 20)
        return f"its body, which has {new[start : start + 60]!r} for {old[start : start + 60]!r}"

    def _key(self, meta: OtherCallMeta, body: bytes) -> bytes:
        return hashlib.sha256(json.dumps(self._compared(meta, body)).encode()).digest()

    def _compared(self, meta: OtherCallMeta, body: bytes) -> Json:
        """All that counts of a request."""
        headers = {name: meta.headers.get(name) for name in SELECTING_HEADERS}
        return {"line": self._line(meta), "body": self._body(meta, body), **headers}

    def _line(self, meta: OtherCallMeta) -> str:
        """The method and the URL as they are compared."""
        parameters = sorted(meta.query.split("&"), key=lambda pair: pair.partition("=")[0])
        line = _request_line(replace(meta, query="&".join(parameters)))
        line = line.replace(quote(MASK), MASK)  # A client may escape the mask in a URL that it was served.
        line = line.replace("%3A", ":")  # So that a pattern for a time fits it in a query too.
        return self._masker.mask(line, is_system=False)

    def _body(self, meta: OtherCallMeta, body: bytes) -> str:
        """The body as it is compared: without a multipart's random boundary, and with JSON's fields in one order."""
        text = body.decode(errors="surrogateescape")
        if boundary := re.search(r'boundary="?([^";]+)', meta.headers.get("content-type", "")):
            text = text.replace(f"--{boundary[1]}", "--")
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
        return self._masker.mask(text, is_system=False)


def web_playback_for(plan: RerunPlan, folder: Path, on_refusal: Callable[[bytes], object]) -> WebPlayback:
    """The playback of one execution, whose program sees itself in `folder`."""
    recorded = other_calls_of(plan.database, plan.recorded.id, "web")
    folders = [plan.recorded.cwd, str(folder)]
    masker = TextMasker(
        patterns=plan.masks.text,
        received=plan.masks.received,
        folders=folders,
        start_times_us=[],
        rewrite=secret_masking(plan),
    )
    return WebPlayback(recorded, masker, offline=plan.options.offline, live_from=plan.live_from, on_refusal=on_refusal)


def web_companions(plan: RerunPlan, playback: WebPlayback) -> list[Companion]:
    """A rerun has a forward proxy if the recorded run had one."""
    if plan.recorded.http is None:
        return []
    from forkmind.capture.launch.web_companion import WebCompanion  # It loads cryptography.

    return [WebCompanion(plan.settings, plan.redirection.routes, plan.recorded.http.exclude, playback)]


def _request_line(meta: OtherCallMeta) -> str:
    return f"{meta.method} {meta.upstream}{meta.path}" + (f"?{meta.query}" if meta.query else "")


def _shown(meta: OtherCallMeta) -> str:
    return _request_line(meta)[:_SHOWN_CHARACTERS]


def _with_status(call: RecordedOtherCall) -> RecordedOtherCall:
    """That a server did not answer in time is part of the recording too."""
    if call.meta.status is None and call.meta.ending == "hangup":
        return replace_field(call, meta=replace(call.meta, status=_NO_STATUS))
    return call


class _AbandonedAnswer(ReadyAnswer):
    """An answer whose client left before its end, as from an endless stream. It waits for that to happen again."""

    wait_s = 0.0

    async def read(self) -> bytes:
        if not self._chunks:
            await asyncio.sleep(self.wait_s)
        return await super().read()


async def _answer_of(call: RecordedOtherCall, credentials: Credentials) -> Answer:
    meta = call.meta
    wait_s = (meta.duration_ms or 0) / 1000 + _PATIENCE_S
    if meta.status == _NO_STATUS:
        await asyncio.sleep(wait_s)
        return text_answer(504, "When this request was recorded, its client left before the answer came.")
    body = credentials.unmask(call.response())
    headers = [(name, value) for name, lines in meta.response_headers.items() for value in lines.split("\n")]
    status = meta.status or 200
    if meta.method != "HEAD" and status != 304 and "content-length" in meta.response_headers:
        headers = [header for header in headers if header[0] != "content-length"]
        if meta.ending == "clean":  # A mask may have changed the length.
            headers.append(("content-length", str(len(body))))
    if meta.ending != "hangup":
        return ReadyAnswer(status, headers, [body], cut=meta.ending == "cut")
    answer = _AbandonedAnswer(status, headers, [body], cut=True)
    answer.wait_s = wait_s
    return answer
