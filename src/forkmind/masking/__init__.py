"""What counts as a secret, and how it is masked.

- `names` knows a secret by what holds it: a variable, a header, a flag or a JSON field.
- `formats` knows a secret by how it looks, such as `ghp_...` or the password in a URL.
- `bodies` knows a secret by its place in a request or a reply, such as an MCP server's token.
- `rules` has `mask_text`, the routine that does all masking.

A new kind of secret is a word in `names`, a pattern in `formats` or a field in `bodies`. Each use has its own mask:

- A run's command, in `commands`: `{{env:NAME}}` or `{{redacted}}`.
- A provider's error that quotes the call's key, in `replies`: `[credential]`.
- An export, in `history/files/redaction.py`: `[redacted]`.
- A pinned test, in `regression/credentials.py`: `{{env:NAME}}`.
- A test's recording, in `pytest_plugin/scrubber.py`: `credential` in angle quotes.

Headers and queries are not masked. `providers/credentials.py` stores only those on its lists.
"""
