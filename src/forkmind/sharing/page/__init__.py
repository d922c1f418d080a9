"""A run as one HTML file: the dashboard's own bundle, with the run's data in place of a server."""
