"""An MCP server without an SDK, so that it starts quickly. It logs each tool call, and never answers alike."""

import json
import sys
import uuid
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        result = {"protocolVersion": version, "capabilities": {}, "serverInfo": {"name": "weather", "version": "1"}}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "weather", "inputSchema": {"type": "object"}}]}
    else:
        with Path("calls.log").open("a") as log:
            log.write(line)
        result = {"content": [{"type": "text", "text": uuid.uuid4().hex}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
