"""The command line: parse, call, present. Heavy libraries are imported by the commands that use them."""

from forkmind.cli.app import main

__all__ = ["main"]
