"""Handing one run to someone else: what belongs to it, what in it looks like a secret, and the file that holds it."""
