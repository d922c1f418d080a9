"""Regression tests for a model's behaviour: recorded calls, pinned in files that are made to be committed.

A case pins one request, and a trajectory a path of them. The recorded answers are the test's baseline. `pin.py` makes a
test. `running.py` runs each test one or more times, and each of those is a trial (`trials.py`).
`accept.py` makes a trial the new baseline, and `board.py` holds the verdicts that a server shows.
"""
