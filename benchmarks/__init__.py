"""Timings and simulations. `python -m benchmarks [NAME ...]` runs them."""
