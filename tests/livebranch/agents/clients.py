"""The official SDKs and a TLS pool, all with warm connections, in asyncio or not."""

import asyncio
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
from common import HINTS, say

from forkmind import live

TRUST = ssl.create_default_context(cafile="ca.pem")


def question(name, number):
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": f"{name} {number}"}]}


def in_threads():
    gpt = openai.OpenAI(max_retries=0)
    claude = anthropic.Anthropic(max_retries=0)
    tls = httpx.Client(verify=TRUST)
    pool = ThreadPoolExecutor(3)

    def round_of(name, number):
        asked = question(name, number)
        calls = (
            lambda: gpt.chat.completions.create(**asked).choices[0].message.content,
            lambda: claude.messages.create(**asked).content[0].text,
            lambda: tls.post(sys.argv[2], json=asked).json()["choices"][0]["message"]["content"],
        )
        return list(pool.map(lambda call: call(), calls))

    round_of("warm", 0)
    branch = live.branch(HINTS)
    say(branch.name, [round_of(branch.name, number) for number in range(5)])


async def in_asyncio():
    gpt = openai.AsyncOpenAI(max_retries=0)
    claude = anthropic.AsyncAnthropic(max_retries=0)
    tls = httpx.AsyncClient(verify=TRUST)

    async def round_of(name, number):
        asked = await asyncio.to_thread(question, name, number)
        chat, message, direct = await asyncio.gather(
            gpt.chat.completions.create(**asked), claude.messages.create(**asked), tls.post(sys.argv[2], json=asked)
        )
        return [
            chat.choices[0].message.content,
            message.content[0].text,
            direct.json()["choices"][0]["message"]["content"],
        ]

    await round_of("warm", 0)
    timer = asyncio.create_task(asyncio.sleep(0.2))
    branch = live.branch(HINTS)
    rounds = [await round_of(branch.name, number) for number in range(5)]
    await timer
    say(branch.name, rounds)


asyncio.run(in_asyncio()) if sys.argv[1] == "asyncio" else in_threads()
