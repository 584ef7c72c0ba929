"""Measurements that the docs quote. Run `python -m benchmarks --help`."""
