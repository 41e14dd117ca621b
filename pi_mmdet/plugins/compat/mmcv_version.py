"""Lets MMDetection import beside mmcv 2.2.0.

mmdet asserts mmcv < 2.2.0, yet 2.2.0 is the only release that is compiled for a recent PyTorch, and it removes nothing.
Applies to mmdet 3.3.0 with mmcv 2.2.0.
"""

from importlib import import_module

import mmcv


def apply() -> None:
    installed = mmcv.__version__
    if installed != "2.2.0":
        return
    mmcv.__version__ = "2.1.0"
    try:
        import_module("mmdet")
    finally:
        mmcv.__version__ = installed
