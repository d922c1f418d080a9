"""Sending one call upstream, and getting its attempt into the store."""
