"""Spaces: chats whose reasoning is saved as checkpoints, to mount, fork, compare and merge.

A space is a line of work, with branches of checkpoints. A session is a chat in it. `context.py` alone decides which
checkpoints and turns a session's model sees.
"""
