"""Explains where a run's context and money went. It reads the store, and calls nothing.

`reading.py` brings a run into the form of `context.py` and `steps.py`. `accounting.py` shares the provider's counts out
among its pieces, `findings/` looks for waste, and `report.py` puts the report together.
"""
