"""`forkmind offload check`: whether offloading changes what a run's model does.

`steps.py` finds the steps that offloading alters, `planning.py` samples them, and `checking.py` sends them as probes.
`actions.py` compares the answers, and `verdict.py` says what the counts allow one to conclude.
"""
