"""The wire formats of model APIs, with no I/O: dialects, server-sent events and neutral messages.

`dialect.py` is the interface, `dialects.py` the registry, and `chat`, `responses` and `messages` implement it.
"""
