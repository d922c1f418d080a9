"""Benchmarks. Each figure is a ratio or a size measured within one run; docs/performance.md has the method."""
