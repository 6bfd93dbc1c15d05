"""Benchmarks, which print figures and are not tests. docs/performance.md has the method."""
