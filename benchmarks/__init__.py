"""Benchmarks that produce the measurements in docs/. Each runs with `python -m`."""
