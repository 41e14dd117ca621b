"""Training and testing from Python: `train(load_config(name))`."""

from pi_mmdet.plugins.running.batches import TotalBatchSampler
from pi_mmdet.plugins.running.configuration import load_config
from pi_mmdet.plugins.running.heads_only import HeadsOnlyHook
from pi_mmdet.plugins.running.runner import CheckedRunner
from pi_mmdet.plugins.running.tasks import test, train

__all__ = ["CheckedRunner", "HeadsOnlyHook", "TotalBatchSampler", "load_config", "test", "train"]
