"""Sweeps over weights, seeds and architectures: many runs, one result.

`running` calls three packages in turn. `planning` turns a study's config into `jobs`, `execution` runs them, and
`results` audits their detections and writes the page. `execution` and `results` import `planning`, and not each other.

This module imports nothing, because a worker must choose its GPUs before torch is loaded.
"""
