"""Measurements. `python -m benchmarks` runs them; docs/performance.rst has the results."""
