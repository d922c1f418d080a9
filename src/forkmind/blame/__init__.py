"""Blame: finding the text that made a model do something, by sending its request again with parts left out.

`spans` cuts a request into pieces, and `search` is the experiment. `investigation.py` runs it on a recorded call, and
follows each cause back until it came from outside. The calls that it makes are probes (`probes.py`).
"""
