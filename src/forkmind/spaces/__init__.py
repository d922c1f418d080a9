"""Spaces: chats whose reasoning is saved as checkpoints, to mount, fork, compare and merge."""
