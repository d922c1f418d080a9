"""Recording without a socket: the real sender and store, with the answers handed in."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from forkmind.capture.call import Call, Labels, NoCaller, Placement
from forkmind.capture.recorder.sender import Sender
from forkmind.history.files.opening import open_database
from forkmind.history.records import RunRecord
from forkmind.providers.answer import ReadyAnswer
from forkmind.providers.registry import Registry
from forkmind.wire.dialects import dialect_at
from tests.support import encode
from tests.support.sandbox import CHAT
from tests.support.upstream import completion


class Recorder:
    """Writes calls into a sandbox's store. With `run`, they belong to a run of that id."""

    def __init__(self, box, run=None, *, name=None, count_steps=False):
        self._steps = itertools.count(1) if count_steps else itertools.repeat(None)
        self._settings = box.settings()
        self._database = open_database(self._settings)
        self._loop = asyncio.new_event_loop()
        self._thread = ThreadPoolExecutor(1)  # Playwright keeps a loop of its own running in the test's thread.

        async def start():
            sender = Sender(self._settings, self._database, run)
            if run:
                sender.recorder.save_run(RunRecord(id=run, name=name or f"named-{run}", started_us=1, ended_us=2))
            return sender

        self._sender = self._run(start())

    def _run(self, work):
        return self._thread.submit(self._loop.run_until_complete, work).result()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with closing(self._loop), self._thread, closing(self._database):
            self._run(self._sender.close())

    def call(self, path, request, response, status=200, parent=None, headers=(), **labels):
        dialect = dialect_at(path.partition("?")[0])
        body = encode(request)
        provider = Registry(self._settings).named(dialect.default_provider)
        answer = ReadyAnswer(status, list(headers), [encode(response)])
        placement = Placement(parent_ref=parent)
        call = Call(
            dialect=dialect,
            provider=provider,
            path=path,
            body=body,
            placement=placement,
            answer=answer,
            labels=Labels(step=next(self._steps), **labels),
        )
        return self._run(self._sender.send(call, NoCaller()))

    def chat(self, *messages, reply="OK", calls=(), status=200, parent=None, **fields):
        request = {"model": "m", "messages": messages, **fields}
        response = completion(reply, calls, model=request["model"]) if status == 200 else {"error": {"message": reply}}
        return self.call(CHAT, request, response, status, parent)
