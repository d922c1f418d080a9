"""Reading the graph back: refs, nodes, lists, runs and search."""
