"""MMDetection's own train.py builds mmengine's runner, which would ignore a top-level key that it does not know."""

import copy
from typing import Any

from mmengine.runner import FlexibleRunner, Runner

from pi_mmdet.plugins.heads import place_group_weights
from pi_mmdet.plugins.stock import take_stock_model


def _reading_our_keys(stock: Any) -> Any:
    def from_cfg(cls: type, cfg: Any) -> Any:
        cfg = copy.deepcopy(cfg)
        take_stock_model(cfg)
        place_group_weights(cfg)
        return stock(cls, cfg)

    return classmethod(from_cfg)


for _runner in (Runner, FlexibleRunner):
    _runner.from_cfg = _reading_our_keys(_runner.from_cfg.__func__)
