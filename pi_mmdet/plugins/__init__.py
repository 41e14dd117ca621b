"""Importing this applies the patches in `compat` and registers everything with MMDetection."""

from importlib import import_module

from pi_mmdet.plugins.compat import apply_patches

apply_patches()
for _package in ("checkpoints", "heads", "stock", "every_runner", "detectron", "data", "evaluation", "running"):
    import_module(f"{__name__}.{_package}")
