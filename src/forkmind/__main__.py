"""`python -m forkmind`, which is the command line."""

from forkmind.cli import main

main()
