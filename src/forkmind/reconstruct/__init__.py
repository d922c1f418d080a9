"""Runs that are reconstructed from history that never passed the proxy: transcripts, traces and plain conversations."""
