"""Keeps `Runner.resume` from running the config that a checkpoint holds.

It executes `meta['config']` as Python, only to read the GPU count of MMDetection 2's checkpoints.
Applies to mmengine 0.10.
"""

from typing import Any

from mmengine.runner import runner


def apply() -> None:
    stock = runner._load_checkpoint

    def load(*args: Any, **kwargs: Any) -> Any:
        checkpoint = stock(*args, **kwargs)
        if isinstance(checkpoint, dict) and isinstance(meta := checkpoint.get("meta"), dict) and "config" in meta:
            meta.setdefault("cfg", meta.pop("config"))
        return checkpoint

    runner._load_checkpoint = load
