"""Lets `torch.load` read mmengine's checkpoints with `weights_only` on.

They hold the log's history: `HistoryBuffer`s of numpy arrays, which name their statistics through `getattr`.
Applies to mmengine 0.10 with torch 2.6 and later.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer

_STATISTICS = ("min", "max", "mean", "current")


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Replaces `getattr`, through which a checkpoint could call any code."""
    if owner is not HistoryBuffer or name not in _STATISTICS:
        raise pickle.UnpicklingError(f"Unsupported global: the attribute {name!r}")
    return getattr(HistoryBuffer, name)


def apply() -> None:
    builders: dict[str, Any] = {"_reconstruct": np.zeros(0).__reduce__()[0], "scalar": np.float64(0).__reduce__()[0]}
    torch.serialization.add_safe_globals(
        [
            HistoryBuffer,
            ConfigDict,
            (_history_statistic, "builtins.getattr"),
            np.ndarray,
            np.dtype,
            *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
            # numpy 1 and numpy 2 write different module names.
            *(
                (builder, f"numpy.{core}.multiarray.{name}")
                for name, builder in builders.items()
                for core in ("core", "_core")
            ),
        ]
    )
