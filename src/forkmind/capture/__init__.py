"""Recording: the one path that every call takes upstream, the proxy around it, and runs."""
