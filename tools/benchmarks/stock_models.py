"""Takes every config that MMDetection ships through `stock_model`, and counts what becomes of `group_weights`.

    python -m tools.benchmarks.stock_models [--list FILE.csv]

Each model is built on the meta device, so nothing is allocated or downloaded. Each distinct set of heads, losses and
assigners that takes the weights is then made tiny and takes one step beside the stock heads, to show that they act.
"""

import argparse
import copy
import csv
import re
import warnings
from collections import Counter
from typing import Any
from unittest import mock

import torch
from mmengine.config import Config
from mmengine.registry import MODELS, init_default_scope

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.progress import track
from pi_mmdet.plugins.heads import place_group_weights
from pi_mmdet.plugins.heads.placement import main_head
from pi_mmdet.plugins.running import checks
from pi_mmdet.plugins.running.configuration import read_config
from pi_mmdet.plugins.stock import take_stock_model
from pi_mmdet.plugins.stock.catalogue import CONFIGS, PREFIX, read_stock_config
from tests.models import shrinking

WEIGHTED, HEAD_REFUSED, MODEL_REFUSED, FAILED = "takes the weights", "head refused", "model refused", "FAILED"
BROKEN = "does not build in MMDetection either"
#: The layers and steps for which only a compiled mmcv has an op.
COMPILED = re.compile(r"'type': '(\w*CARAFE\w*|carafe|\w*RoIPool\w*|GARPNHead|soft_nms|ScoreHLRSampler)'")
#: Drawing weights takes most of a build's time, even on the meta device.
INITIALISERS = [name for name in vars(torch.nn.init) if name.endswith("_") and not name.startswith("_")]


class Survey:
    def __init__(self) -> None:
        self._base = read_config("_base_/bdd100k_training")
        self._built: set[str] = set()
        #: For each set of heads, the first model that could be made tiny and took the step, or None.
        self.stepped: dict[tuple[str, ...], str | None] = {}

    def outcome(self, name: str) -> tuple[str, str]:
        cfg = copy.deepcopy(self._base)
        cfg.merge_from_dict({"stock_model": name, "group_weights.DS": 5})
        try:
            take_stock_model(cfg)
        except InputError as error:
            return MODEL_REFUSED, str(error).partition(f"{name} ")[2].removeprefix("cannot be used: ")
        try:
            place_group_weights(cfg)
        except InputError as error:
            return HEAD_REFUSED, str(error).partition(". ")[0].partition("loss of ")[2]
        try:
            checks.check_backbone_input(cfg.model)
            self._build(cfg)
        except Exception as error:
            is_theirs = isinstance(error, TypeError) and not _builds(read_stock_config(name).model)
            return BROKEN if is_theirs else FAILED, f"{type(error).__name__}: {error}"
        self._step(cfg.model, name)
        compiled = COMPILED.search(str(cfg.model))
        return WEIGHTED, f"needs a compiled mmcv for {compiled[1]}" if compiled else ""

    def _build(self, cfg: Config) -> None:
        if (key := str(cfg.model)) in self._built:
            return
        idle: dict[str, Any] = dict.fromkeys(INITIALISERS, lambda tensor, *_, **__: tensor)
        with mock.patch.multiple(torch.nn.init, **idle):
            try:
                with torch.device("meta"):
                    model = MODELS.build(copy.deepcopy(cfg.model))
            except RuntimeError:
                # A few backbones, such as Swin, read a tensor's values as they are built.
                model = MODELS.build(copy.deepcopy(cfg.model))
        checks.check_class_count(model, None, cfg.train_dataloader.dataset.metainfo.classes)
        assert getattr(model, str(main_head(cfg.model))).group_weights.by_name == {"DS": 5}
        self._built.add(key)

    def _step(self, model: Any, name: str) -> None:
        parts = shrinking.dicts_in([model[main_head(model)], model.get("train_cfg")])
        types = {str(part.get("type")) for part in parts}
        kinds = tuple(sorted(each for each in types if each.endswith(("Head", "Loss", "Assigner", "Sampler"))))
        if self.stepped.setdefault(kinds, None) or not shrinking.can_shrink(model):
            return
        shrinking.start_epoch(5)
        try:
            shrinking.assert_weights_reach_their_people(shrinking.shrunk(copy.deepcopy(model)))
        except Exception as error:
            print(f"{name} took no tiny step: {type(error).__name__}: {str(error)[:150]}", flush=True)
        else:
            self.stepped[kinds] = name


def _builds(model: Any) -> bool:
    try:
        MODELS.build(model)
    except TypeError:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", help="write each config's outcome to this CSV file")
    parser.add_argument("--only", default="", help="a regular expression for the configs' names")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    init_default_scope("mmdet")
    names = sorted(PREFIX + path.relative_to(CONFIGS).as_posix() for path in CONFIGS.rglob("*.py"))
    survey = Survey()
    names = [name for name in names if "::_base_/" not in name and re.search(args.only, name)]
    rows = [(name, *survey.outcome(name)) for name in track(names, "Building")]
    rows = [row for row in rows if row[2] != "it has no model."]
    if args.list:
        with open(args.list, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("config", "outcome", "reason"), *rows])

    print(f"{len(rows)} configs with a model.")
    for outcome, count in Counter(row[1] for row in rows).most_common():
        print(f"{count:5} {outcome}")
        for reason, among in Counter(row[2] for row in rows if row[1] == outcome and row[2]).most_common():
            print(f"{among:11} {reason[:150]}")
    unshown = [kinds for kinds, name in survey.stepped.items() if not name]
    print(f"{len(survey.stepped) - len(unshown)} of {len(survey.stepped)} sets of heads applied the weights in a step.")
    for kinds in unshown:
        print("  not shown:", ", ".join(kinds))
    return int(bool(unshown) or any(row[1] == FAILED for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
