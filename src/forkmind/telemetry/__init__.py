"""Attempts as OpenTelemetry spans and Prometheus metrics. Both read the store, so a proxied call does no more work."""
