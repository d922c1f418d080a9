"""The graph: what is recorded, how parents are found, and every way of reading it back."""
