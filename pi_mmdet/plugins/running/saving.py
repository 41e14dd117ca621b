"""Checks for options of mmengine's CheckpointHook that would fail hours into a run, or keep the wrong checkpoint."""

import difflib
import inspect
from pathlib import Path

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import METRICS
from pi_mmdet.io.overwriting import is_among, refuse
from pi_mmdet.plugins.evaluation import GroupedCocoMetric


def check_checkpoint_hooks(runner: Runner) -> None:
    metrics = getattr(runner.val_loop and runner.val_loop.evaluator, "metrics", ())
    ours = [metric for metric in metrics if isinstance(metric, GroupedCocoMetric)]
    settings = [*(runner.cfg.get("default_hooks") or {}).values(), *(runner.cfg.get("custom_hooks") or ())]
    has_rule = any(isinstance(each, dict) and each.get("save_best") and each.get("rule") for each in settings)
    for hook in (hook for hook in runner.hooks if isinstance(hook, CheckpointHook)):
        if unknown := sorted(hook.args.keys() - inspect.signature(runner.save_checkpoint).parameters.keys()):
            raise InputError(f"The checkpoint hook has no option {unknown[0]}. Check default_hooks.checkpoint.")
        _check_initial_weights(runner, hook)
        if hook.save_best:
            # The hook's own rules are guesses unless the config gives them, or the hook was not built from one.
            _check_best(hook, ours, trust_rules=has_rule or not runner.cfg.get("default_hooks"))


def _check_initial_weights(runner: Runner, hook: CheckpointHook) -> None:
    """A run that starts from a checkpoint in its own work folder may save another under the same name."""
    start = runner.cfg.get("load_from")
    if not start or runner.cfg.get("resume") or hook.out_dir:
        return
    last = runner.max_epochs if hook.by_epoch else runner.max_iters
    steps = [*(range(hook.interval, last + 1, hook.interval) if hook.interval > 0 else ()), *[last] * hook.save_last]
    name = Path(start).name
    if name in map(hook.filename_tmpl.format, steps) and is_among(
        Path(start).expanduser(), [Path(runner.work_dir, name)]
    ):
        refuse(start, "is the checkpoint that this run starts from")


def _check_best(hook: CheckpointHook, metrics: list[GroupedCocoMetric], trust_rules: bool) -> None:
    rules = list(hook.rules)
    for index, key in enumerate(hook.key_indicators):
        owners = [metric.logged_names() for metric in metrics if key.startswith(f"{metric.prefix}/")]
        is_gap = {name: gap for names in owners for name, gap in names.items()}
        # A slice by brightness has no name until the images have been opened.
        if owners and key not in is_gap and not any(metric.slices_by_light for metric in metrics):
            close = " or ".join(difflib.get_close_matches(key, is_gap, n=3, cutoff=0))
            raise InputError(
                f"save_best names {key}, which the metric does not log. Did you mean {close}? Other metrics are "
                "logged once they are in the metric's metric_items or slice_items."
            )
        if owners and not trust_rules:
            rules[index] = _rule_of(key, is_gap.get(key, False))
    hook._init_rule(rules, hook.key_indicators)


def _rule_of(key: str, is_gap: bool) -> str:
    """Use only the metric's name. mmengine looks for `ar` anywhere in the key, and finds it in `dark/miss_rate`."""
    metric = METRICS.get(key.rpartition("/")[2])
    if is_gap or metric is None or metric.higher_is_better is None:
        why = "a gap has a sign, and the largest is not the best" if is_gap else "it is unclear which way is better"
        raise InputError(f'save_best names {key}, but {why}. Add rule="greater" or "less", or name a group\'s AP.')
    return "greater" if metric.higher_is_better else "less"
