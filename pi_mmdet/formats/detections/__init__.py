"""Matches detections to the ground truth's images, classes and pixels, and checks the fit."""
