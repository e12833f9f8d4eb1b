"""Solves, variances and tests that know nothing of graphs or frames."""
