"""Resampling, confidence intervals and tests, on plain arrays."""
