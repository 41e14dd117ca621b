"""Bytes, JSON, spreadsheets, pickles, size limits and atomic writes. Nothing here knows of boxes."""
