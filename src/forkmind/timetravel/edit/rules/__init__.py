"""What models and hosts refuse, and how a request is changed so that they accept it.

`table.py` holds the facts. `fields.py`, `history.py` and `schema.py` hold the changes that it names, and `fitting.py`
makes them. `refusals.py` reads a provider's error, for what the table does not know.
"""
