"""The public home of `read_quality`, which reads an `agreement.json`."""

from pi_mmdet.annotate.votes.quality.assessment import Quality, read_quality

__all__ = ["Quality", "read_quality"]
