"""Editing a recorded request, choosing where it goes, and sending it."""
