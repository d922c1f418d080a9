"""Results, written out for the terminal.

`terminal` prints safely and `wording` words the numbers. The other modules each draw one kind of result.
"""
