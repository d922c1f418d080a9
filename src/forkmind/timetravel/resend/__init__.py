"""Sending recorded requests again: one as a fork, or a whole path as a replay."""
