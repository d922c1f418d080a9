"""Running cases and trajectories together, on several variants, into one table.

A test named `orders/refund` is the scenario `refund` of the suite `orders`. A variant is an edit that every scenario is
run with, and a cell is one scenario on one variant. `matrix.py` runs them, and `models.py` has what it reports.
"""
