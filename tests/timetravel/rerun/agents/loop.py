"""The support conversation in any dialect, with nothing but the standard library on the wire."""

import json
import os
import sys
import urllib.request

from tests.support.strict import PATHS, continuation, opening

dialect = sys.argv[1]
request = opening(dialect)
field = "input" if dialect == "responses" else "messages"
for _ in range(4):
    http_request = urllib.request.Request(os.environ["FORKMIND_PROXY"] + PATHS[dialect], json.dumps(request).encode())
    http_request.add_header("anthropic-version", "2023-06-01")
    reply, added = continuation(dialect, json.load(urllib.request.urlopen(http_request)))
    request[field] += [*reply, *added]
    print(json.dumps(added))
