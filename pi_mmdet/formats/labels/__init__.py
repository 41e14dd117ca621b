"""Loads ground truth in any format, with its group tables, and caches the parsed result."""
