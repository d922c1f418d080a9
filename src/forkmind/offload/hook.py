"""The hook that offloads from the calls that pass a proxy. It must come after every hook that edits them."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.errors import ForkMindError
from forkmind.history.records import OffloadOptions
from forkmind.offload.batches import Shortened, holds_history
from forkmind.offload.items import read_context
from forkmind.offload.offloader import Offloader
from forkmind.offload.policy import policy_for
from forkmind.settings import Settings
from forkmind.wire.jsontext import dumps, loads_or_text

log = logging.getLogger("forkmind")


class OffloadHook(Hook):
    """Shortens each call that goes upstream. It never refuses one: what it cannot shorten goes as it came."""

    def __init__(self, settings: Settings, options: OffloadOptions) -> None:
        self._settings = settings
        self._options = options
        self._warnings: set[str] = set()

    async def before_send(self, call: Call) -> None:
        if not call.answer:
            await asyncio.to_thread(self._offload, call)

    def _offload(self, call: Call) -> None:
        notes: list[str] = []
        try:
            shortened = self._shorten(call, notes)
        except (ForkMindError, OSError) as error:
            shortened = None
            notes.append(f"Nothing was offloaded. {error}")
        if shortened:
            call.edit(dumps(shortened.request))
            call.labels.offloaded = shortened.mark
        for note in dict.fromkeys(notes):
            call.notes.append(note)
            self._warn_once(note)

    def _shorten(self, call: Call, notes: list[str]) -> Shortened | None:
        """What to send in place of the call's request, if anything."""
        dialect = call.dialect
        request = loads_or_text(call.content)
        if not isinstance(request, dict):
            return None
        if holds_history(dialect, request):
            self._warn_once("The provider holds a conversation's history, so nothing can be offloaded from that one.")
            return None
        model = dialect.head(call.path, request).model
        policy = policy_for(self._settings, self._options, call.provider.name, call.provider.upstream, model)
        if policy is None:
            self._warn_once(
                f"The window of the model {model!r} is not known, so nothing is offloaded from its calls. "
                "Give the number of tokens to offload at, or set the window in `chat.context_tokens`."
            )
            return None
        context = read_context(dialect, request)
        if context.tokens <= policy.at_tokens:
            return None
        offloader = Offloader(self._settings, context, policy)
        shortened = offloader.shorten()
        notes.extend(offloader.notes)
        if policy.window and shortened.tokens > policy.window:
            self._warn_once(f"A request seems too long for {model!r}, even without what can be offloaded.")
        return None if shortened.request is request else shortened

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning("%s", text)


class OffloadCompanion(Companion):
    """Offloads from a program's calls, and notes that in its run, for reruns and live branches."""

    def __init__(self, settings: Settings, options: OffloadOptions, store_seen_at: Path | None) -> None:
        self._store_seen_at = store_seen_at or settings.store_dir.absolute()
        self._options = options
        self._hook = OffloadHook(settings, options)

    @property
    def hooks(self) -> Sequence[Hook]:
        return [self._hook]

    @contextmanager
    def around(self, launch: Launch, proxy: EmbeddedProxy) -> Iterator[None]:
        launch.run.offload = self._options
        # The command in a handle must find this store, whatever folder the agent runs it in.
        launch.env["FORKMIND_DIR"] = str(self._store_seen_at)
        yield


def offload_hooks(settings: Settings, options: OffloadOptions | None) -> list[Hook]:
    return [OffloadHook(settings, options)] if options else []


def offload_companions(
    settings: Settings, options: OffloadOptions | None, store_seen_at: Path | None = None
) -> list[Companion]:
    """`store_seen_at` is the program's path to the store, where a mount hides the usual one."""
    return [OffloadCompanion(settings, options, store_seen_at)] if options else []
