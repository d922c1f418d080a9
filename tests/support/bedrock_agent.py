"""An agent on boto3 that reads a file. Its arguments are the endpoint's URL, and `stream` or `whole`."""

import json
import sys

import boto3
from botocore.config import Config

MODEL = "us.amazon.nova-micro-v1:0"
EMBEDDER = "amazon.titan-embed-text-v1"
CACHE_POINT = {"cachePoint": {"type": "default"}}
TOOLS = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": {"type": "object"}}}}]}


def connect(url):
    config = Config(retries={"total_max_attempts": 1})
    return boto3.client("bedrock-runtime", region_name="eu-west-1", endpoint_url=url, config=config)


def streamed_blocks(events):
    blocks = []
    for event in events:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        if "contentBlockStart" in event:
            blocks.append(event["contentBlockStart"]["start"])
        elif "toolUse" in delta:
            blocks[-1]["toolUse"]["input"] = json.loads(delta["toolUse"]["input"])
        elif "text" in delta and blocks:
            blocks[-1]["text"] += delta["text"]
        elif "text" in delta:
            blocks.append(delta)
    return blocks


def work(client, *, stream):
    """Returns the model's last words. The cache point moves to the newest message, as real clients have it."""
    history = []
    content = [{"text": "Read the notes."}]
    while True:
        messages = [*history, {"role": "user", "content": [*content, CACHE_POINT]}]
        request = {"modelId": MODEL, "system": [{"text": "Be brief."}], "messages": messages, "toolConfig": TOOLS}
        if stream:
            blocks = streamed_blocks(client.converse_stream(**request)["stream"])
        else:
            blocks = client.converse(**request)["output"]["message"]["content"]
        history += [{"role": "user", "content": content}, {"role": "assistant", "content": blocks}]
        if "text" in blocks[-1]:
            return blocks[-1]["text"]
        result = {"toolUseId": blocks[-1]["toolUse"]["toolUseId"], "content": [{"text": "Buy milk."}]}
        content = [{"toolResult": result}]


def embed(client, text="milk"):
    """Returns the vector, and the count of tokens that Bedrock gives in a header."""
    answer = client.invoke_model(modelId=EMBEDDER, body=json.dumps({"inputText": text}))
    tokens = answer["ResponseMetadata"]["HTTPHeaders"]["x-amzn-bedrock-input-token-count"]
    return json.load(answer["body"])["embedding"], tokens


def invoke_stream(client):
    events = client.invoke_model_with_response_stream(modelId=MODEL, body="{}")["body"]
    return b"".join(event["chunk"]["bytes"] for event in events)


if __name__ == "__main__":
    print(work(connect(sys.argv[1]), stream=sys.argv[2] == "stream"))
