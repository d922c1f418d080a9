"""Capsules: context moved into encrypted, immutable graphs of segments. docs/capsules.md has the format."""
