"""Dialects, server-sent events and neutral messages. The only layer that knows a dialect's JSON."""
