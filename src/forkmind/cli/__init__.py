"""The `forkmind` command line. A command parses its flags, calls the core and prints the result.

Nearly every run imports all the command modules, so each command imports the heavy libraries that it needs in
its own body.
"""

from forkmind.cli.app import main

__all__ = ["main"]
