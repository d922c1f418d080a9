"""Bodies wait for room in the budget or are clearly refused, and a stalled one is dropped."""

import gzip
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import openai

from tests.support import encode, eventually, user
from tests.support.sandbox import CHAT
from tests.support.upstream import says

PADDING = "x" * (3 << 19)  # Half of the budget that these tests set, and more than a small body.
LARGE = encode({"model": "m", "messages": [user("hi")], "padding": PADDING})
WAYS_TO_SEND = {
    "declared": (LARGE, {}),
    "chunked": ([LARGE], {}),
    "compressed": (gzip.compress(LARGE), {"content-encoding": "gzip"}),
    "compressed and chunked": ([gzip.compress(LARGE, 0)], {"content-encoding": "gzip"}),
}


def start(box, settings):
    box.configure_project(f"[bodies]\nbudget_mib = 3\n{settings}")
    box.start()


def post(box, path, body, headers):
    """Returns the response and its JSON. A list is sent in chunks."""
    with closing(http.client.HTTPConnection("127.0.0.1", box.port, timeout=60)) as connection:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        return response, json.loads(response.read())


@contextmanager
def budget_filled(box, upstream):
    """Has the provider sit on a large call during the block. Gives a function that lets it answer sooner."""
    may_answer = threading.Event()

    def script(seen):
        if seen is upstream.seen[0]:
            may_answer.wait(60)
        return says()(seen)

    upstream.script = script
    with closing(box.send("POST", CHAT, LARGE)) as held:
        eventually(lambda: upstream.seen)
        try:
            yield may_answer.set
        finally:
            may_answer.set()
        held.getresponse().read()


def test_a_full_budget_refuses_large_bodies_and_lets_small_ones_pass(box, upstream):
    start(box, "wait_s = 0")
    with budget_filled(box, upstream):
        for way, (body, headers) in WAYS_TO_SEND.items():
            response, answer = post(box, CHAT, body, {**headers, "connection": "close"})
            assert response.status == 503, way
            assert "budget_mib" in answer["error"]["message"], way
        _, answer = post(box, "/v1/messages", LARGE, {})
        assert answer["type"] == "error"
        response, answer = post(box, "/api/context", LARGE, {})
        assert response.status == 503
        assert response.headers["retry-after"] == "2"
        assert len(upstream.seen) == 1

        small = encode({"model": "m", "messages": [user("small")]})
        assert post(box, CHAT, small, {})[0].status == 200
        assert post(box, CHAT, [small], {})[0].status == 200
        assert post(box, CHAT, gzip.compress(small), {"content-encoding": "gzip"})[0].status == 200
    box.stop()


def test_an_sdk_takes_the_refusal_for_one_to_retry(box, upstream):
    start(box, "wait_s = 0")
    with budget_filled(box, upstream) as free_the_budget:
        statuses = []

        def note(response):
            statuses.append(response.status_code)
            free_the_budget()

        transport = openai.DefaultHttpxClient(event_hooks={"response": [note]}, trust_env=False)
        with openai.OpenAI(base_url=f"{box.url}/v1", api_key="unused", http_client=transport) as client:
            client.chat.completions.create(model="m", messages=[user(PADDING)])
    assert statuses[0] == 503
    assert statuses[-1] == 200


def test_bodies_that_do_not_fit_together_take_turns(box):
    start(box, "wait_s = 50")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda way: post(box, CHAT, *way), [*WAYS_TO_SEND.values()] * 2))
    assert [response.status for response, _ in results] == [200] * 8


def test_a_stalled_upload_is_dropped_and_frees_its_room(box):
    start(box, "wait_s = 50\nstall_s = 0.3")
    for path in (CHAT, "/api/fork"):
        with closing(box.send("POST", path, b"{", {"content-length": str(3 << 20)})) as connection:
            response = connection.getresponse()
            assert response.status == 408
            assert response.headers["connection"] == "close"
            assert b"stall_s" in response.read()
    box.stop()


def test_a_client_that_leaves_during_its_upload_frees_its_room(box):
    start(box, "wait_s = 50")
    for path in (CHAT, "/api/fork"):
        box.send("POST", path, b"{", {"content-length": str(3 << 20)}).close()
    assert box.http("POST", CHAT, LARGE).status == 200
    box.stop()
