"""The commands, one module for each subject. Each parses its flags, calls the core and prints the result.

A command is a function. Typer makes its parameters into flags, and shows its docstring in `--help`.
`catalog.py` lists the commands.
"""
