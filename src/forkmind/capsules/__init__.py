"""Capsules: context moved into encrypted, immutable graphs of segments. docs/capsules.md has the format.

What a user can do is in `saving`, `reading`, `forgetting`, `replicas` and `bundles`. They all work through a `Vault`,
which joins the folders of ciphertext (`folders`) to the keys (`keyring`) and to the two formats (`format`,
`npmformat`).
"""
