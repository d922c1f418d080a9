"""Pinned cases and trajectories: files made to be committed, and the running of them."""
