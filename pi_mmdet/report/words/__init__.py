"""Puts what the engine measured and decided into words, and into the tables of a result."""
