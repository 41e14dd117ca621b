"""The checkpoint behind a test's detections, so that its report says which model it is about."""

from pathlib import Path

from mmengine.runner import BaseLoop, TestLoop

from pi_mmdet.core.tables import Source
from pi_mmdet.io.raw_file import sha256_of


def tested_checkpoint(loop: BaseLoop | None) -> list[Source]:
    """Empty if the weights do not come from a checkpoint, as in validation. A URL has no hash."""
    if not isinstance(loop, TestLoop) or not (name := loop.runner.cfg.get("load_from")):
        return []
    # Training has changed the weights since they were loaded. Asking `runner.iter` would open the training data.
    if loop.runner.message_hub.get_info("iter") is not None:
        return []
    file = Path(name).expanduser()
    return [Source("checkpoint", str(name), "model weights", sha256_of(file) if file.is_file() else "")]
