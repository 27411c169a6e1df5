"""Run one with `python -m benchmarks.NAME`; docs/benchmarks/ holds the figures."""
