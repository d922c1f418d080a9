"""Starting a program behind a proxy of its own, with its model clients pointed at that proxy."""
