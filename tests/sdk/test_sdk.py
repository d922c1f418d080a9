"""The SDK wrappers and `forkmind.record()`."""

import asyncio
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import anthropic
import openai
import pytest

import forkmind
from forkmind import AsyncForkMindAnthropic, AsyncForkMindOpenAI, ForkMindAnthropic, ForkMindOpenAI
from tests.spaces.conftest import echo
from tests.support import assistant, user
from tests.support.sandbox import refusing_port
from tests.support.upstream import Answer, Upstream


@pytest.fixture
def proxy(served):
    served.upstream.script = echo
    with mock.patch.dict(os.environ, served.env | {"FORKMIND_PROXY": f"{served.url}/v1"}, clear=True):
        yield served


@pytest.fixture
def here(box, upstream):
    upstream.script = echo
    with refusing_port() as port, mock.patch.dict(os.environ, box.env | {"FORKMIND_PORT": str(port)}, clear=True):
        yield box


def create(client, *messages, **options):
    resource = client.messages if hasattr(client, "messages") else client.chat.completions
    return resource.create(model="m", max_tokens=9, messages=list(messages) or [user(secrets.token_hex(4))], **options)


def ask(client, *messages, **options):
    answer = create(client, *messages, **options)
    if options.get("stream"):
        list(answer)
    return client.parent_id


@pytest.mark.parametrize("kind", [ForkMindOpenAI, ForkMindAnthropic])
def test_set_parent_beats_content_which_beats_the_previous_call(proxy, kind):
    client = kind(api_key="k")
    word = secrets.token_hex(4)
    assert isinstance(client, openai.OpenAI | anthropic.Anthropic)
    assert client.parent_id is None
    first = ask(client, user(word), stream=True)
    assert ask(client, user(word)) != first  # Not streamed, so another request.
    client.reset_parent()
    root = ask(client, user(f"{word}!"))
    assert ask(client, user(f"{word}!")) == root
    second = ask(client.with_options(timeout=9))
    assert client.parent_id == second
    history = [user(f"{word}!"), assistant(f"re {word}!"), user("more")]
    continued = ask(client, *history)
    client.set_parent(first)
    chosen = ask(client, *history)
    after = ask(client)
    client.set_parent(None)
    assert client.parent_id is None
    nodes = [root, second, continued, chosen, after, ask(client, *history)]
    assert [proxy.node(node)["parentId"] for node in nodes] == [None, root, root, first, chosen, None]


def test_a_failed_call_is_not_chained_onto(proxy):
    client = ForkMindOpenAI(api_key="k", max_retries=0)
    first = ask(client)
    proxy.upstream.always(Answer([b"{}"], 500))
    with pytest.raises(openai.InternalServerError):
        ask(client)
    assert client.parent_id == first


def test_threads_keep_their_own_chains(proxy):
    client = ForkMindOpenAI(api_key="k")
    own = ask(client)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        nodes = [pool.submit(ask, client).result() for pool in (first, second, first, second)]
    assert [proxy.node(node)["parentId"] for node in nodes] == [None, None, *nodes[:2]]
    assert client.parent_id == own


@pytest.mark.asyncio
@pytest.mark.parametrize("kind", [AsyncForkMindOpenAI, AsyncForkMindAnthropic])
async def test_tasks_keep_their_own_chains_and_share_a_chosen_parent(proxy, kind):
    async def two_steps():
        await create(client)
        first = client.parent_id
        await create(client)
        assert proxy.node(client.parent_id)["parentId"] == first
        return proxy.node(first)["parentId"]

    async with kind(api_key="k") as client:
        await create(client)
        start = client.parent_id
        assert await asyncio.gather(two_steps(), two_steps()) == [None, None]
        client.set_parent(start)
        assert await asyncio.gather(two_steps(), two_steps()) == [start, start]
        assert await asyncio.gather(two_steps()) == [None]


@pytest.mark.parametrize("how", ["upstream", "base_url", "OPENAI_BASE_URL"])
def test_a_key_goes_only_to_the_provider_that_the_client_names(proxy, how):
    with Upstream() as other:
        if how == "OPENAI_BASE_URL":
            os.environ[how] = other.url
            client = ForkMindOpenAI(api_key="k")
        else:
            client = ForkMindOpenAI(api_key="k", **{how: other.url})
        node = ask(client.copy())
        assert len(other.seen) == 1
        assert proxy.upstream.seen == []
        assert proxy.node(node)["meta"]["upstream"] == other.url


@pytest.mark.parametrize(
    ("kind", "error"), [(ForkMindOpenAI, openai.APIConnectionError), (ForkMindAnthropic, anthropic.APIConnectionError)]
)
def test_an_absent_proxy_is_explained(here, kind, error):
    with pytest.raises(error, match="forkmind start"):
        ask(kind(api_key="k", max_retries=0))


def test_record_takes_in_clients_made_earlier_and_leaves_them_working(here, upstream):
    plain = openai.OpenAI(api_key="k", base_url=f"{upstream.url}/v1")
    claude = anthropic.Anthropic(api_key="k", base_url=upstream.url)
    wrapped = ForkMindOpenAI(api_key="k")
    before = dict(os.environ)
    with pytest.raises(ZeroDivisionError), forkmind.record("notebook") as run:
        create(plain)
        with forkmind.record("inner") as inner:
            create(claude)
        last = ask(wrapped)
        assert len(run.nodes) == 3
        assert run.nodes[-1] == last
        assert inner.id == run.id
        1 / 0  # noqa: B018
    create(plain)
    stored = here.open().run("notebook")
    assert stored.totals.attempts == 3
    assert stored.exit_code == 1
    assert len(upstream.seen) == 4
    assert dict(os.environ) == before
    assert [seen.path for seen in upstream.seen[:2]] == ["/v1/chat/completions", "/v1/messages"]


def test_record_gives_a_chosen_provider_only_its_own_key(here, upstream):
    with Upstream() as other:
        here.configure_user(f'[providers.mine]\nurl = "{other.url}"\nkey_env = "MINE"')
        os.environ["MINE"] = "mine-key"
        with forkmind.record(provider="mine"):
            create(openai.OpenAI(api_key="openai-key", base_url=upstream.url))
        assert [seen.headers["authorization"] for seen in other.seen] == ["Bearer mine-key"]
        assert upstream.seen == []


@pytest.mark.parametrize("kind", [ForkMindOpenAI, ForkMindAnthropic])
def test_a_copy_keeps_its_provider_until_it_names_another(proxy, kind):
    with Upstream(echo) as first, Upstream(echo) as second:
        client = kind(api_key="k", upstream=first.url)
        for options in ({"set_default_headers": {"x-team": "a"}}, {"api_key": "k2"}, {"base_url": client.base_url}):
            assert proxy.node(ask(client.copy(**options).copy()))["meta"]["upstream"] == first.url
        for name in ("base_url", "upstream"):
            assert proxy.node(ask(client.copy(**{name: second.url}).copy()))["meta"]["upstream"] == second.url
        assert len(first.seen) == 3
        assert len(second.seen) == 2
        assert proxy.upstream.seen == []


def test_a_host_that_the_sdk_chooses_becomes_the_upstream(proxy):
    with Upstream(echo) as region, mock.patch.dict("openai._data_residency._DATA_RESIDENCY_BASE_URLS", eu=region.url):
        for client in (
            ForkMindOpenAI(api_key="k", data_residency="eu"),
            ForkMindOpenAI(api_key="k").copy(data_residency="eu"),
        ):
            assert proxy.node(ask(client))["meta"]["upstream"] == region.url


def test_a_copy_keeps_a_token_provider(proxy):
    ask(ForkMindAnthropic(credentials=lambda **_: anthropic.AccessToken("token", None)).with_options(timeout=9))
    assert proxy.upstream.seen[-1].headers["authorization"] == "Bearer token"


def test_the_sdks_helpers_work_and_chain(proxy):
    def new_request():
        return {"model": "m", "max_tokens": 9, "messages": [user(secrets.token_hex(4))]}

    def drain(manager):
        with manager as stream:
            return list(stream)

    gpt = ForkMindOpenAI(api_key="k")
    claude = ForkMindAnthropic(api_key="k")
    for client, call in [
        (gpt, lambda: drain(gpt.chat.completions.stream(**new_request()))),
        (gpt, lambda: gpt.with_raw_response.chat.completions.create(**new_request()).parse().choices),
        (gpt, lambda: gpt.responses.create(model="m", input=secrets.token_hex(4)).output_text),
        (gpt, lambda: drain(gpt.responses.stream(model="m", input=secrets.token_hex(4)))),
        (claude, lambda: drain(claude.messages.stream(**new_request()))),
        (claude, lambda: claude.messages.with_raw_response.create(**new_request()).parse().content),
        (claude, lambda: claude.beta.messages.create(**new_request()).content),
    ]:
        before = client.parent_id
        assert call()
        assert proxy.node(client.parent_id)["parentId"] == before


def test_record_keeps_a_wrappers_key_for_the_provider_it_was_meant_for(here, upstream):
    with forkmind.record(provider="openai"):
        create(ForkMindOpenAI(api_key="mine"))
        create(ForkMindOpenAI(api_key="theirs", upstream="http://127.0.0.1:9"))
    assert [seen.headers.get("authorization") for seen in upstream.seen] == ["Bearer mine", None]


def test_overlapping_blocks_share_a_run_until_the_last_ends(here, upstream):
    client = openai.OpenAI(api_key="k", base_url=upstream.url)
    first = forkmind.record()
    outer = first.__enter__()
    with forkmind.record() as run:
        first.__exit__(None, None, None)
        create(client)
    assert len(run.nodes) == 1
    assert run.url == outer.url
    assert here.open().run(run.id).exit_code == 0


def test_a_subprocess_of_a_block_can_record_too(here, upstream):
    program = (
        "import forkmind, httpx, sys\nwith forkmind.record() as run:\n"
        "    httpx.post(sys.argv[1], json={'model': 'm', 'messages': [{'role': 'user', 'content': 'hi'}]})\n"
        "print(len(run.nodes))"
    )
    with forkmind.record():
        command = [sys.executable, "-c", program, f"{upstream.url}/v1/chat/completions"]
        assert subprocess.check_output(command, cwd=here.dir, text=True) == "1\n"
