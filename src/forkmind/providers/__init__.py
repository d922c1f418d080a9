"""Upstreams: who they are, how a call reaches them, what it costs, and the mock that stands in."""
