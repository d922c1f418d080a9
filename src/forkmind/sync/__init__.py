"""Push and pull: moving one run between two stores, with only what the receiving one lacks.

Both directions take the same steps:

1. The sender offers the ids of what the run holds, and the receiver says which it wants (`offers`, `screening`).
2. The sender packs those records, and makes an index of the packed file, with digests in place of its pieces (`parts`).
3. The receiver names the parts that it lacks, and stages them as they arrive (`staging`).
4. The receiver puts the file together again, checks it as an import does, and stores it in one transaction (`arrival`).
"""
