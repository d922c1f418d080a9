"""What counts as a secret, and how it is masked.

- `names` knows a secret by what holds it: a variable, a header, a flag or a JSON field.
- `formats` knows a secret by how it looks, such as `ghp_...` or the password in a URL.
- `rules` has `mask_text`, the routine that does all masking.

A new kind of secret is a word in `names` or a pattern in `formats`. Four things are masked, each with its own mask:

- A run's command, in `commands`: `{{env:NAME}}` or `{{redacted}}`.
- A provider's error that quotes the call's key, in `replies`: `[credential]`.
- An export, in `history/files/redaction.py`: `[redacted]`.
- A test's recording, in `pytest_plugin/scrubber.py`: `credential` in angle quotes.

Headers and queries are not masked. `providers/credentials.py` stores only those on its lists.
"""
