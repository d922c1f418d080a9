"""The two extension points: a new dialect needs only its entry in the registry, and hooks can be combined."""

import asyncio
import hashlib
import http.client
import json
import re
import socket
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from forkmind import Edit
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.errors import InputError
from forkmind.history.files.opening import open_database
from forkmind.store import graph
from forkmind.timetravel.matching import Masks, Matcher
from forkmind.timetravel.rerun.cassette import Cassette, recorded_calls_of
from forkmind.timetravel.rerun.live_editor import LiveEditor
from forkmind.timetravel.rerun.playback import Playback
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.jsontext import as_object, as_text
from forkmind.wire.neutral import Head, Message, Options, Reply, Text, read_role, text_of
from tests.support import encode, eventually, user
from tests.support.sandbox import Reply as HttpReply
from tests.support.sandbox import Sandbox
from tests.support.upstream import DONE, SSE, Answer, delta, event, says

CHAT_PATH = "/v1/chat/completions"

# A toy dialect. As in Gemini's, only the path names the model, and says whether the reply is a stream.
# A request is {"turns": [{"role": "user", "text": "hi"}]}, and a reply is {"text": "OK", "signature": "S"}.

TOY_TURN = re.compile(r"/v1beta/models/(?P<model>[^/:]+):(?P<verb>generate|stream)$")


class ToyPaths:
    distinctive = True

    def is_turn(self, path):
        return bool(TOY_TURN.search(path))

    def claims(self, path):
        return path.startswith("/v1beta/")

    def make(self, head):
        verb = "stream" if head.stream else "generate"
        return f"/v1beta/models/{head.model}:{verb}"

    def read(self, path, head):
        if turn := TOY_TURN.search(path):
            return replace(head, model=turn["model"], stream=turn["verb"] == "stream")
        return head

    def with_model(self, path, model):
        return TOY_TURN.sub(rf"/v1beta/models/{model}:\g<verb>", path)

    def identity(self, path):
        return self.make(self.read(path, Head()))

    def without_endpoint(self, path):
        return TOY_TURN.sub("", path)

    def split(self, path):
        base = self.without_endpoint(path)
        return base, path.removeprefix(base)

    def join(self, base_path, path, *, exact):
        return base_path + path


class ToyReader:
    def head(self, request):
        return Head()

    def message(self, item):
        fields = as_object(item)
        return Message(read_role(fields.get("role")), (Text(as_text(fields.get("text"))),))

    def tools(self, request):
        return []

    def reply(self, response):
        if "text" not in response:
            return Reply()
        return Reply(choices=((Text(response["text"]),),))


class ToyAssembler:
    def __init__(self):
        self.started = False
        self.answered = False
        self._text = ""

    def is_terminal(self, name, payload):
        return "done" in as_object(payload)

    def add(self, name, payload):
        self.started = True
        self.answered = self.is_terminal(name, payload)
        self._text += as_object(payload).get("text", "")

    def response(self):
        return {"text": self._text}


class ToyRenderer:
    def error(self, status, code, message):
        return {"problem": message}


class ToyEditor:
    def set_text(self, item, text):
        item["text"] = text
        return True

    def results(self, items):
        return []

    def reply_items(self, response):
        return [{"role": "model", **response}]

    def drop_bound_reasoning(self, items, start):
        return 0

    def drop_signed_reasoning(self, items):
        return sum(bool(item.pop("signature", None)) for item in items)

    def fit(self, request, *, foreign):
        pass

    def strip_volatile(self, item):
        return item


class ToyTranslator:
    def options(self, request, lost):
        return Options()

    def request(self, messages, options, lost):
        return {"turns": [{"role": message.role, "text": text_of(message.parts)} for message in messages]}


TOY = Dialect(
    name="toy",
    paths=ToyPaths(),
    default_provider="openai",
    history_field="turns",
    system_field=None,
    model_field=None,
    reader=ToyReader(),
    assembler=ToyAssembler,
    renderer=ToyRenderer(),
    editor=ToyEditor(),
    translator=ToyTranslator(),
    key_headers=lambda key, base_url, path: [("x-toy-key", key)] if key else [],
)

SMALL = "/v1beta/models/small:generate"
LARGE = "/v1beta/models/large:generate"
FIRST_TURN = {"turns": [{"role": "user", "text": "hi"}]}
SECOND_TURN = {
    "turns": [
        {"role": "user", "text": "hi"},
        {"role": "model", "text": "OK", "signature": "S"},
        {"role": "user", "text": "more"},
    ]
}


@pytest.fixture
def toy(monkeypatch, upstream):
    """Registers the toy dialect, and has the upstream speak it as well as chat."""
    monkeypatch.setitem(DIALECTS, "toy", TOY)

    def answer(seen):
        if seen.path.endswith(":stream"):
            return Answer([event({"text": "O"}), event({"text": "K"}), event({"done": True})], headers=SSE)
        if seen.path.endswith(":generate"):
            return Answer([encode({"text": "OK", "signature": "S"})])
        return says()(seen)

    upstream.script = answer


@pytest.fixture
def database(box):
    with closing(open_database(box.settings())) as database:
        yield database


class Client:
    """Calls an embedded proxy."""

    def __init__(self, url, run_id):
        self.run_id = run_id
        self._address = urlsplit(url).netloc

    def send(self, path, request):
        """The connection, with the request sent and nothing read."""
        connection = http.client.HTTPConnection(self._address, timeout=30)
        connection.request("POST", path, encode(request))
        return connection

    def post(self, path, request):
        with closing(self.send(path, request)) as connection:
            response = connection.getresponse()
            return HttpReply(status=response.status, headers=dict(response.headers), body=response.read(), cut=False)

    def chat(self, text):
        return self.post(CHAT_PATH, {"model": "m", "messages": [user(text)]})


@pytest.fixture
def proxy(box, database):
    """Starts an embedded proxy with these hooks, as one run."""

    @contextmanager
    def start(*hooks):
        run = new_run(None, [], str(box.dir))
        with embedded_proxy(box.settings(), database, run, {}, hooks) as running:
            yield Client(running.url, run.id)

    return start


def record(proxy, *calls):
    """Sends each path and request, and returns the ids of their nodes."""
    with proxy() as client:
        return [client.post(path, request).id for path, request in calls]


def playback_of(database, run_id, offline):
    cassette = Cassette(recorded_calls_of(database, run_id), Matcher(Masks(), []))
    return Playback(cassette, offline=offline, live_from=None)


@pytest.mark.usefixtures("toy")
class TestADialectWithItsModelInThePath:
    @pytest.mark.parametrize(("path", "stream"), [(SMALL, False), ("/v1beta/models/small:stream", True)])
    def test_a_call_is_routed_and_recorded_with_its_model(self, proxy, project, upstream, path, stream):
        [node_id] = record(proxy, (path, FIRST_TURN))
        assert upstream.seen[0].path == path
        node = project.node(node_id)
        assert node.dialect == "toy"
        assert node.turn.state == "complete"
        assert node.turn.text == "OK"
        assert node.meta.stream is stream
        assert project.log().items[0].model == "small"

    def test_one_body_sent_to_two_models_is_two_nodes(self, proxy):
        small, large, small_again = record(proxy, (SMALL, FIRST_TURN), (LARGE, FIRST_TURN), (SMALL, FIRST_TURN))
        assert small != large
        assert small_again == small

    def test_a_continuation_finds_the_parent_with_its_model(self, proxy, project):
        small, _, second = record(proxy, (SMALL, FIRST_TURN), (LARGE, FIRST_TURN), (SMALL, SECOND_TURN))
        assert project.node(second).parent_id == small

    def test_an_unchanged_fork_is_another_attempt(self, proxy, project, upstream):
        [node_id] = record(proxy, (SMALL, SECOND_TURN))
        assert project.fork(node_id, Edit(model="small")).nodes == [node_id]
        assert upstream.seen[-1].json == SECOND_TURN

    def test_a_fork_with_a_new_model_goes_to_its_path_as_a_new_node(self, proxy, project, upstream):
        [node_id] = record(proxy, (SMALL, FIRST_TURN))
        [branch] = project.fork(node_id, Edit(model="large"), key="k").branches
        assert upstream.seen[-1].path == LARGE
        assert upstream.seen[-1].json == FIRST_TURN
        assert upstream.seen[-1].headers["x-toy-key"] == "k"
        assert branch.model == "large"
        assert branch.node_id != node_id
        assert project.node(branch.node_id).meta.fork_of == node_id

    def test_a_fork_with_a_new_model_drops_signed_reasoning(self, proxy, project, upstream):
        [node_id] = record(proxy, (SMALL, SECOND_TURN))
        fork = project.fork(node_id, Edit(model="large"))
        assert b"signature" not in upstream.seen[-1].body
        assert "reasoning was left out" in fork.notes[0]

    def test_a_fork_into_chat_carries_the_model_and_streaming(self, proxy, project, upstream):
        [node_id] = record(proxy, ("/v1beta/models/small:stream", FIRST_TURN))
        assert project.fork(node_id, Edit(dialect="chat")).ok
        assert upstream.seen[-1].path == CHAT_PATH
        assert upstream.seen[-1].json["model"] == "small"
        assert upstream.seen[-1].json["stream"] is True

    @pytest.mark.parametrize(("new_model", "expected"), [(None, "m"), ("large", "large")])
    def test_a_fork_from_chat_carries_the_model_and_streaming(self, proxy, project, upstream, new_model, expected):
        [node_id] = record(proxy, (CHAT_PATH, {"model": "m", "stream": True, "messages": [user("hi")]}))
        assert project.fork(node_id, Edit(dialect="toy", model=new_model)).ok
        assert upstream.seen[-1].path == f"/v1beta/models/{expected}:stream"
        assert upstream.seen[-1].json == FIRST_TURN

    def test_a_replay_keeps_the_reasoning_of_its_new_model(self, proxy, project, upstream):
        first, _ = record(proxy, (SMALL, FIRST_TURN), (SMALL, SECOND_TURN))
        replay = project.replay(first, Edit(model="large"))
        assert replay.error is None
        assert [seen.path for seen in upstream.seen[2:]] == [LARGE, LARGE]
        assert upstream.seen[-1].json == SECOND_TURN

    def test_an_export_imports_again(self, proxy, project, upstream, tmp_path):
        node_ids = record(proxy, (SMALL, FIRST_TURN), (LARGE, FIRST_TURN), (SMALL, SECOND_TURN))
        project.export_to(tmp_path / "all.jsonl")
        with Sandbox(tmp_path / "elsewhere", upstream.url) as elsewhere:
            imported = elsewhere.open()
            imported.import_from(tmp_path / "all.jsonl")
            assert [imported.node(node_id) for node_id in node_ids] == [project.node(node_id) for node_id in node_ids]
            assert sorted(summary.model for summary in imported.log().items) == ["large", "small", "small"]

    def test_a_playback_serves_only_the_recorded_model(self, proxy, database, upstream):
        with proxy() as client:
            recorded = client.post(SMALL, FIRST_TURN)
        with proxy(playback_of(database, client.run_id, offline=True)) as client:
            refused = client.post(LARGE, FIRST_TURN)
            served = client.post(SMALL, FIRST_TURN)
        assert refused.status == 400
        assert "at (path)" in refused.json["problem"]
        assert served.body == recorded.body
        assert served.id == recorded.id
        assert len(upstream.seen) == 1

    def test_a_live_edit_changes_the_path_and_drops_signed_reasoning(self, proxy, database, upstream):
        with proxy(LiveEditor(database, Edit(model="large"))) as client:
            client.post(SMALL, SECOND_TURN)
        assert upstream.seen[0].path == LARGE
        assert b"signature" not in upstream.seen[0].body


class TestAzureAndTheIdsOfReleasedDialects:
    DEPLOYMENT = "/openai/deployments/mine/chat/completions"

    @pytest.mark.parametrize(
        ("request_body", "endpoint"),
        [
            ({"model": "m", "messages": [user("hi")]}, "/chat/completions"),
            ({"model": "m", "input": "hi"}, "/responses"),
            ({"model": "m", "max_tokens": 9, "messages": [user("hi")]}, "/messages"),
        ],
    )
    def test_an_id_does_not_depend_on_the_path(self, proxy, request_body, endpoint):
        bases = ["/v1", "", "/openai/v1", "/openai/deployments/a", "/openai/deployments/b"]
        node_ids = record(proxy, *[(base + endpoint, request_body) for base in bases])
        assert set(node_ids) == {hashlib.sha256(encode(request_body)).hexdigest()[:12]}

    def test_a_deployment_is_replaced_with_the_model_but_never_read_as_it(self):
        assert CHAT.paths.with_model(self.DEPLOYMENT, "a/b") == "/openai/deployments/a%2Fb/chat/completions"
        assert CHAT.paths.with_model(CHAT_PATH, "other") == CHAT_PATH
        assert CHAT.head(self.DEPLOYMENT, {}).model is None
        assert CHAT.head(self.DEPLOYMENT, {"model": "m"}).model == "m"

    def test_a_deployment_is_part_of_the_call_and_not_of_the_base(self):
        assert CHAT.paths.claims(self.DEPLOYMENT)
        assert CHAT.paths.split(f"/gateway{self.DEPLOYMENT}") == ("/gateway", self.DEPLOYMENT)
        assert CHAT.paths.split("/openai/v1/chat/completions") == ("/openai/v1", "/chat/completions")

    @pytest.mark.parametrize(
        ("base", "path", "whole"),
        [
            ("", DEPLOYMENT, DEPLOYMENT),
            ("/openai", DEPLOYMENT, DEPLOYMENT),
            ("/openai/v1", DEPLOYMENT, DEPLOYMENT),
            ("/openai/deployments/mine", CHAT_PATH, DEPLOYMENT),
            ("/openai/v1", CHAT_PATH, "/openai/v1/chat/completions"),
        ],
    )
    def test_a_path_is_joined_to_each_kind_of_base(self, base, path, whole):
        assert CHAT.paths.join(base, path, exact=False) == whole

    @pytest.mark.parametrize(
        ("base_url", "path", "header"),
        [
            ("https://azure.example", DEPLOYMENT, ("api-key", "k")),
            ("https://azure.example/openai/deployments/mine", CHAT_PATH, ("api-key", "k")),
            ("https://other.example/v1", CHAT_PATH, ("authorization", "Bearer k")),
        ],
    )
    def test_the_key_goes_in_the_header_that_the_address_takes(self, base_url, path, header):
        assert CHAT.key_headers("k", base_url, path) == [header]
        assert CHAT.key_headers(None, base_url, path) == []


class Listener(Hook):
    """Keeps each call as it saw it, and each attempt that it heard of."""

    def __init__(self):
        self.was_answered = []
        self.requests = []
        self.attempts = []

    async def before_send(self, call):
        self.was_answered.append(call.answer is not None)
        self.requests.append(json.loads(call.content))

    async def after_commit(self, call, attempt):
        self.attempts.append(attempt)


class Appender(Hook):
    """Adds its name to the request as a message, and to a log at each step. It awaits before each."""

    def __init__(self, name, log):
        self._name = name
        self._log = log

    async def before_send(self, call):
        request = await asyncio.to_thread(json.loads, call.content)
        request["messages"].append(user(self._name))
        call.edit(encode(request))
        self._log.append(f"{self._name} before")

    async def after_commit(self, call, attempt):
        await asyncio.sleep(0)
        self._log.append(f"{self._name} after")


class Refuser(Listener):
    async def before_send(self, call):
        raise InputError("Not today.")


class TestHooks:
    def test_hooks_run_in_order_and_see_earlier_edits(self, proxy, upstream):
        log = []
        listener = Listener()
        with proxy(Appender("a", log), Appender("b", log), listener) as client:
            client.chat("hi")
        assert log == ["a before", "b before", "a after", "b after"]
        assert upstream.seen[0].json["messages"] == [user("hi"), user("a"), user("b")]
        [attempt] = listener.attempts
        assert attempt.request.body() == upstream.seen[0].body
        assert json.loads(attempt.original.body())["messages"] == [user("hi")]

    def test_a_hook_learns_the_node_before_the_provider_is_asked(self, proxy, upstream):
        placed = []

        class Placed(Hook):
            async def after_placing(self, call, attempt):
                placed.append((attempt.node_id, len(upstream.seen)))

        with proxy(Placed()) as client:
            reply = client.chat("hi")
        assert placed == [(reply.id, 0)]

    def test_after_a_refusal_every_hook_hears_once_that_there_is_no_attempt(self, proxy, project, upstream):
        hooks = [Listener(), Refuser(), Listener()]
        with proxy(*hooks) as client:
            reply = client.chat("hi")
        assert reply.status == 400
        assert "Not today." in reply.json["error"]["message"]
        assert [len(hook.requests) for hook in hooks] == [1, 0, 0]
        assert [hook.attempts for hook in hooks] == [[None], [None], [None]]
        assert upstream.seen == []
        assert project.log().items == []

    def test_after_a_hang_up_every_hook_hears_once(self, proxy, upstream):
        def endless(seen):
            yield delta("a")
            seen.wait_for_hang_up()

        upstream.script = lambda seen: Answer(endless(seen), headers=SSE)
        hooks = [Listener(), Listener()]
        with proxy(*hooks) as client:
            with closing(client.send(CHAT_PATH, {"messages": [user("hi")], "stream": True})) as connection:
                connection.getresponse().readline()
            eventually(lambda: hooks[-1].attempts)
        for hook in hooks:
            assert [attempt.meta.ending for attempt in hook.attempts] == ["hangup"]

    def test_a_hook_hears_after_the_commit_and_before_the_last_bytes(self, proxy, database):
        class Pause(Hook):
            def __init__(self):
                self.reached = threading.Event()
                self.resume = threading.Event()

            async def after_commit(self, call, attempt):
                self.attempt_id = attempt.meta.id
                self.reached.set()
                await asyncio.to_thread(self.resume.wait, 30)

        pause = Pause()
        request = {"messages": [user("hi")], "stream": True}
        with proxy(pause) as client, closing(client.send(CHAT_PATH, request)) as connection:
            assert pause.reached.wait(30)
            with database.read() as reading:
                stored = graph.attempt_with_id(reading, pause.attempt_id)
            received_so_far = connection.sock.recv(1 << 16, socket.MSG_PEEK)
            pause.resume.set()
            body = connection.getresponse().read()
        assert stored is not None
        assert DONE not in received_so_far
        assert body.endswith(DONE)

    def test_playback_and_a_live_edit_combine_with_a_third_hook(self, proxy, database, upstream):
        with proxy() as client:
            client.chat("known")
        playback = playback_of(database, client.run_id, offline=False)
        editor = LiveEditor(database, Edit(hint="Be bold."))
        listener = Listener()
        with proxy(playback, editor, listener) as client:
            client.chat("known")
            client.chat("new")

        hinted = [user([{"type": "text", "text": "new"}, {"type": "text", "text": "Be bold."}])]
        assert listener.was_answered == [True, False]
        assert [request["messages"] for request in listener.requests] == [[user("known")], hinted]
        assert [bool(attempt.meta.served_from) for attempt in listener.attempts] == [True, False]
        assert [seen.json["messages"] for seen in upstream.seen] == [[user("known")], hinted]
        assert len(playback.served) == 1
        assert editor.sent == 1
