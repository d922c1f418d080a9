"""Stored snapshots of the folder that a run worked in: their format, and reading and writing them."""
