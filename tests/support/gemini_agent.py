"""An agent on Google's own client. It chats with two tools, whole and streamed, and then asks Vertex."""

import os

from google import genai
from google.genai.types import Part
from google.oauth2.credentials import Credentials

MODEL = "gemini-2.5-flash"


def weather(city: str) -> dict:
    """The weather in a city."""
    return {"degrees": len(city)}


def clock(city: str) -> str:
    """The time in a city."""
    return "noon"


def main():
    for variable in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"):  # Or the client would call Google.
        assert os.environ[variable].startswith("http://127.0.0.1:")
    client = genai.Client()
    config = {"tools": [weather, clock], "system_instruction": "Be brief."}

    chat = client.chats.create(model=MODEL, config=config)
    print(chat.send_message(["Where is this?", Part.from_bytes(data=b"\xfb\xff\xfe", mime_type="image/png")]).text)

    chat = client.chats.create(model=MODEL, config=config)
    for question in ("How is Oslo?", "Sure?"):
        print("".join(chunk.text or "" for chunk in chat.send_message_stream(question)))

    cache = client.caches.create(model=MODEL, config={"contents": ["A long book."]})
    blocked = client.models.generate_content(model=MODEL, contents="Forbidden", config={"cached_content": cache.name})
    print(blocked.prompt_feedback.block_reason.value)

    vertex = genai.Client(vertexai=True, credentials=Credentials("ya29.made-up-token-0123456789"))
    print(vertex.models.generate_content(model=MODEL, contents="Hi").text)


if __name__ == "__main__":
    main()
