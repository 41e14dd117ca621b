"""Writes a local checkpoint atomically.

mmengine writes in place, so a killed process or a full disk leaves half a file under the final name.
Applies to mmengine 0.10.
"""

import io
from typing import Any

import torch
from mmengine.runner import runner

from pi_mmdet.io.atomic import replacing


def apply() -> None:
    stock = runner.save_checkpoint

    def save(checkpoint: dict[str, Any], filename: str, **backend: Any) -> None:
        if "://" in str(filename) or any(backend.values()):
            stock(checkpoint, filename, **backend)
            return
        # Serialise in memory first, because torch's own writer reports a full disk as an internal assertion.
        content = io.BytesIO()
        torch.save(checkpoint, content)
        with replacing(filename) as scratch:
            scratch.write_bytes(content.getbuffer())

    runner.save_checkpoint = save
