"""Benchmarks. Run one with `make speed`, or `python -m benchmarks.speed --help`."""
