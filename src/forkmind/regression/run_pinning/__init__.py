"""Pinning a whole run as a suite. Each way from a conversation's start to an end is a scenario, and becomes a test.

`scenarios.py` finds them, `pairing.py` tells which are pinned already, `naming.py` names the others, and `pinning.py`
writes the files.
"""
