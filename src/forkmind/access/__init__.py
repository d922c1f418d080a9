"""Named users: their roles and their tokens."""
