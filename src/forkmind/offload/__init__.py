"""Offloading: moving old tool results from a request into capsules, on its way to the provider.

`items` reads a request, `batches` plans and applies the changes, and `handles` words what the model sees. Those do no
I/O. `offloader` saves and verifies, with the `ledger` as its memory, and `hook` puts it into a proxy.
"""
