"""Patches that let MMDetection 3.3 run on today's PyTorch, without a compiler and without a GPU.

Each module holds one patch, and gives its reason and the versions that it applies to. None of them changes what
a model computes.
"""

from functools import cache
from importlib import import_module

# In order: the first three make the rest of the stack importable.
_PATCHES = (
    "opencv_libraries",
    "mmcv_version",
    "mmcv_ops",
    "deformable_ops",
    "config_packages",
    "config_formatting",
    "checkpoint_types",
    "downloaded_checkpoints",
    "resumed_config",
    "atomic_checkpoints",
    "cpu_ranks",
    "cpu_sync_batchnorm",
    "loop_handover",
)


@cache
def apply_patches() -> None:
    """Apply every patch, once."""
    for name in _PATCHES:
        import_module(f"{__name__}.{name}").apply()
