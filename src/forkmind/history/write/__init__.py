"""Adding attempts to the graph, and choosing each one's parent."""
