"""Makes `stock_model` act as a base config: it replaces what is inherited, and lies under what is written beside it.

Once mmengine has merged a config with its bases, the paper's optimiser cannot be told from a user's own. So the merge
that first brings `stock_model` drops the inherited model, optimiser and checkpoint. Those keys then collect only
overrides, from files and options alike, until `take_stock_model` puts the stock config under them.
"""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import reduce
from operator import getitem
from typing import Any

from mmengine.config import Config, ConfigDict

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.placement import KEY as WEIGHTS
from pi_mmdet.plugins.stock.adapting import DELETE, KEY, take_stock_model

_REPLACED = ("model", "optim_wrapper", "load_from")
_is_merging = ContextVar("is_merging", default=False)
_stock_merge = Config._merge_a_into_b

#: `Config.fromfile`, with `stock_model` not yet taken, so that options can still change it, its classes or its parts.
read_as_written = Config.fromfile


def read_in_every_config() -> None:
    Config._merge_a_into_b = staticmethod(_merge)
    Config.fromfile = staticmethod(_read)


def _read(*args: Any, **kwargs: Any) -> Config:
    cfg = read_as_written(*args, **kwargs)
    take_stock_model(cfg)
    return cfg


def _merge(new: Any, old: Any, allow_list_keys: bool = False) -> Any:
    # mmengine's merge calls itself for each nested dict, and a study's `options` can hold a `stock_model` too.
    if _is_merging.get():
        return _stock_merge(new, old, allow_list_keys)
    if new.get(KEY) and not old.get(KEY):
        old = _without_its_model(old)
    # The merge uses up each `_delete_`, which has yet to act on the stock config.
    deleted = (
        [path for key in _REPLACED for path in _deleted(new.get(key), key)] if new.get(KEY) or old.get(KEY) else []
    )
    outermost = _is_merging.set(True)
    try:
        merged = _stock_merge(new, old, allow_list_keys)
    finally:
        _is_merging.reset(outermost)
    for path in deleted:
        reduce(getitem, path, merged)[DELETE] = True
    return merged


def _without_its_model(inherited: Mapping[str, Any]) -> ConfigDict:
    for name, head in (inherited.get("model") or {}).items():
        if isinstance(head, Mapping) and (head.get(WEIGHTS) or head.get("equation", 6) != 6):
            raise InputError(
                f"{KEY} replaces the inherited model, and would drop the weights in its {name}. Inherit "
                f"pi_mmdet::_base_/bdd100k_training.py instead, and give {WEIGHTS} at the top level."
            )
    kept = ConfigDict({key: value for key, value in inherited.items() if key not in _REPLACED})
    # The key tells `take_stock_model` that this holds only overrides.
    kept.optim_wrapper = {DELETE: False}
    return kept


def _deleted(value: Any, *path: str) -> Iterator[tuple[str, ...]]:
    if isinstance(value, Mapping):
        if value.get(DELETE):
            yield path
        for key, part in value.items():
            yield from _deleted(part, *path, key)
