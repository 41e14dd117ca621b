"""Reads group tables, and joins them onto the ground truth."""
