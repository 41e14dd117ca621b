"""Matches detections to people, and scores each cell."""
