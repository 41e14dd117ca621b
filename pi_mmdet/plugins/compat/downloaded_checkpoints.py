"""Loads downloaded checkpoints with `weights_only` on.

`torch.hub` still switches it off by default, so a checkpoint given as a URL could run code.
Applies to mmengine 0.10 with every torch up to 2.14.
"""

from functools import partial

from mmengine.runner import checkpoint


def apply() -> None:
    checkpoint.load_url = partial(checkpoint.load_url, weights_only=True)
