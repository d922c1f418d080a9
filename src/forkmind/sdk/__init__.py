"""The Python surface. Its public names are re-exported from `forkmind`."""
