"""The checks of `pi-mmdet doctor`. Each continues after a problem, so that one run shows all of them."""

from pi_mmdet.diagnosis.data import check_data
from pi_mmdet.diagnosis.install import check_ops, check_versions

__all__ = ["check_data", "check_ops", "check_versions"]
