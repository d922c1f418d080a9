"""A folder that `forkmind live run` puts on the agent's PYTHONPATH, for its `sitecustomize.py`."""
