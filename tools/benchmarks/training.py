"""Images per second and peak memory in training and testing, beside stock MMDetection, on any device.

Each side is a process with its own runner. They take turns on the same synthetic images with the same random weights.
The stock side has MMDetection's runner and heads; both use our data set and the same ops. The exit status is 1 if the
detections differ, or if a target is missed: in testing on a CPU 1.3 times stock, or with --amp 1.8 times in no more
memory, and 1.5 times in training on a GPU. With --amp both sides train in mixed precision, and only ours tests in it,
since MMDetection's own switch would round the boxes.
"""

import argparse
import itertools
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pi_mmdet.synthetic import write_dataset

SIDES = ("stock", "ours")
TARGETS = {("test", "cpu"): 1.3, ("train", "cuda"): 1.5}
AMP_TARGETS = TARGETS | {("test", "cpu"): 1.8}
#: Two detections are the same within these. A few in a thousand may differ: rounding reorders the near ties of NMS.
PIXELS, SCORE, LEAST_SAME = 0.1, 1e-3, 0.99
#: In 16 bits, rounding picks other boxes among the near ties of random weights, so the ranked scores are compared.
AMP_SCORE = 0.02
#: Far more than the 16 batches that a loader prepares during the other side's turn, which would hide its cost.
GPU_STEPS = 80
#: By default a GPU's convolutions keep only 10 bits, so its detections are compared in one more turn, in 32 bits.
TIMED_TURN, EXACT_TURN = "timed", "exact"


class Turn(NamedTuple):
    device: str
    images: int
    seconds: float
    cpu_seconds: float
    peak_gib: float
    #: For each tested image, rows of x1, y1, x2, y2, score and label.
    detections: list[Any]


Turns = dict[str, list[Turn]]


def add_grain(folder: Path) -> None:
    """A drawn scene's flat colours give many boxes the same score, and rounding would then choose among them."""
    random = np.random.default_rng(0)
    for path in sorted(folder.rglob("*.jpg")):
        pixels = np.asarray(Image.open(path))
        Image.fromarray(random.normal(pixels, 20).clip(0, 255).astype(np.uint8)).save(path, quality=90)


def use_stock_heads(model: Any) -> None:
    from mmdet.registry import MODELS

    for head in (model[name] for name in ("rpn_head", "roi_head", "bbox_head") if name in model):
        head.type = next(
            kind.__name__ for kind in MODELS.get(head.type).__mro__ if kind.__module__.startswith("mmdet.")
        )
        for key in ("group_weights", "equation", "other_weight"):
            head.pop(key, None)


def set_random_weights(model: Any) -> None:
    """BatchNorm gets statistics that are worth folding, and the class scores are spread as a trained model's are."""
    import torch

    torch.manual_seed(0)
    for name, layer in model.named_modules():
        if getattr(layer, "running_mean", None) is not None:
            for values, low, high in ((layer.weight, 0.5, 1), (layer.bias, -0.2, 0.4), (layer.running_var, 0.5, 1.5)):
                torch.nn.init.uniform_(values, low, high)
            torch.nn.init.normal_(layer.running_mean, std=0.1)
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            gain = 20 if name.endswith("_cls") else 1
            for values in layer.parameters():
                torch.nn.init.uniform_(values, *(sign * gain * layer.weight[0].numel() ** -0.5 for sign in (-1, 1)))


def build_runner(side: str, stage: str, args: argparse.Namespace, folder: Path) -> Any:
    from mmengine.runner import Runner

    from pi_mmdet.plugins.running import CheckedRunner, load_config
    from pi_mmdet.plugins.running.configuration import parse_options
    from pi_mmdet.plugins.running.devices import use_device

    use_device(args.device)
    cfg = load_config(args.config, {"log_level": "ERROR", **parse_options(args.cfg_options)}, folder / side)
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.dataset.update(data_root=str(folder / "data"), cache=False)
    if args.batch:
        cfg.train_dataloader.batch_size = args.batch
    # A rate of 0 keeps the two sides' weights the same.
    cfg.optim_wrapper.optimizer.lr = 0
    cfg.env_cfg.amp = args.amp and stage == "test"
    if args.amp and stage == "train":
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    if side == "stock":
        cfg.pop("group_weights", None)
        use_stock_heads(cfg.model)
    runner = (Runner if side == "stock" else CheckedRunner).from_cfg(cfg)
    set_random_weights(runner.model)
    return runner


def stepper(runner: Any, stage: str) -> Callable[[], tuple[int, list[Any]]]:
    """A function that loads the next batch and runs it. It returns the number of images, and any detections."""
    import torch

    runner.model.train(stage == "train")
    if stage == "train":
        optimiser, batches = runner.build_optim_wrapper(runner.optim_wrapper), runner.train_loop.dataloader_iterator
    else:
        runner.call_hook("before_test")
        batches = itertools.chain.from_iterable(itertools.repeat(runner.test_dataloader))

    def step() -> tuple[int, list[Any]]:
        batch = next(batches)
        if stage == "train":
            # The runner's log reads the loss at every step, and so waits for the device.
            runner.model.train_step(batch, optimiser)["loss"].item()
            return len(batch["inputs"]), []
        with torch.no_grad():
            found = [sample.pred_instances.cpu() for sample in runner.model.test_step(batch)]
        return len(found), [np.column_stack([each.bboxes, each.scores, each.labels]) for each in found]

    return step


def take_turns(side: str, stage: str, args: argparse.Namespace, folder: Path, pipe: Connection) -> None:
    import torch
    from mmengine.device import get_device

    warnings.filterwarnings("ignore", "Multi-processing start method")
    step = stepper(build_runner(side, stage, args, folder), stage)
    on_gpu = get_device() == "cuda"
    while order := pipe.recv():
        if order == EXACT_TURN:
            torch.backends.cudnn.allow_tf32 = False
        start, cpu_start = time.perf_counter(), time.process_time()
        counts, detections = zip(*(step() for _ in range(args.steps or (GPU_STEPS if on_gpu else 1))), strict=True)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peak = (torch.cuda.max_memory_allocated() if on_gpu else resident) / 2**30
        seconds = time.perf_counter() - start, time.process_time() - cpu_start
        pipe.send(Turn(get_device(), sum(counts), *seconds, peak, [*itertools.chain(*detections)]))


def measure(stage: str, args: argparse.Namespace, folder: Path) -> tuple[Turns, Turns]:
    """The turns to time, which leave out a first one that warms up, and the turns whose detections are compared."""
    context = multiprocessing.get_context("spawn")
    pipes, processes = {}, []
    for side in SIDES:
        pipes[side], far_end = context.Pipe()
        processes.append(context.Process(target=take_turns, args=(side, stage, args, folder, far_end)))
        processes[-1].start()
        far_end.close()
    turns: Turns = {side: [] for side in SIDES}
    compared = dict(turns)
    try:
        for number in range(args.rounds + 1):
            for side in SIDES[:: -1 if number % 2 else 1]:
                pipes[side].send(TIMED_TURN)
                turns[side].append(pipes[side].recv())
        for side, pipe in pipes.items():
            if stage == "test" and turns[side][0].device == "cuda":
                pipe.send(EXACT_TURN)
                compared[side] = [pipe.recv()]
            pipe.send(None)
    except (EOFError, ConnectionError):
        for process in processes:
            process.terminate()
        sys.exit(f"The {side} side failed. Its error is above.")
    for process in processes:
        process.join()
    return {side: each[1:] for side, each in turns.items()}, compared


def same_detections(turns: Turns, amp: bool) -> bool:
    same = total = alike = 0
    for stock, ours in zip(
        *([rows for turn in turns[side] for rows in turn.detections] for side in SIDES), strict=True
    ):
        same += (np.abs(stock[:, None] - ours) <= [*[PIXELS] * 4, SCORE, 0]).all(axis=2).any(axis=1).sum()
        alike += sum(
            abs(a - b) <= AMP_SCORE for a, b in zip(*(-np.sort(-each[:, 4]) for each in (stock, ours)), strict=False)
        )
        total += max(len(stock), len(ours))
    if amp:
        print(f"  {alike:,} of {total:,} scores are within {AMP_SCORE} of stock's at the same rank")
    else:
        print(f"  {same:,} of {total:,} detections are the same, within {PIXELS} pixels and {SCORE} of their score")
    return bool(total) and (alike if amp else same) >= LEAST_SAME * total


def report(stage: str, turns: Turns, compared: Turns, amp: bool) -> bool:
    device = turns["ours"][0].device
    print(f"{stage}, on {device}: medians of {len(turns['ours'])} turns of {turns['ours'][0].images} images")
    print(f"  {'':8}{'images/s':>10}{'CPU s/image':>13}{'peak GiB':>10}")
    for side, each in turns.items():
        speed = statistics.median(turn.images / turn.seconds for turn in each)
        cpu = statistics.median(turn.cpu_seconds / turn.images for turn in each)
        print(f"  {side:8}{speed:10.3f}{cpu:13.3f}{each[-1].peak_gib:10.2f}")
    pairs = list(zip(turns["stock"], turns["ours"], strict=True))
    by_clock = statistics.median(stock.seconds / ours.seconds for stock, ours in pairs)
    by_cpu = statistics.median(stock.cpu_seconds / ours.cpu_seconds for stock, ours in pairs)
    target = (AMP_TARGETS if amp else TARGETS).get((stage, device), 0)
    print(f"  ours is {by_clock:.2f} times as fast, and {by_cpu:.2f} by CPU time; the target is {target or 'none'}")
    if amp and stage == "test" and turns["ours"][-1].peak_gib > turns["stock"][-1].peak_gib:
        print("  ours takes more memory")
        return False
    # CPU time counts other work on the machine less, but says nothing about a GPU.
    return (stage == "train" or same_detections(compared, amp)) and (by_cpu if device == "cpu" else by_clock) >= target


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default="faster_rcnn_r50_fpn_bdd_alpha5", help="a `_bdd` config")
    parser.add_argument("--only", choices=["train", "test"])
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    parser.add_argument("--batch", type=int, help="images per training step (default: the config's)")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each side")
    parser.add_argument("--steps", type=int, help=f"batches per turn (default: {GPU_STEPS} on a GPU, 1 on a CPU)")
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    # Our commands set this. The stock side gets it too, so that the ratio is about the model's code alone.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # A thread that spins while it waits would count as CPU time.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with tempfile.TemporaryDirectory() as name:
        write_dataset(Path(name, "data"), train_images=1 if args.only == "test" else 32, val_images=32, seed=0)
        add_grain(Path(name, "data"))
        stages = [args.only] if args.only else ["test", "train"]
        passed = [report(stage, *measure(stage, args, Path(name)), args.amp) for stage in stages]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
