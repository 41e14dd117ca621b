"""Resolves an audit's options against the ground truth: who is in which group, slice, cluster and stratum."""
