"""Lets a test reuse the detections of the validation that ended its checkpoint's training.

Only the model's output is kept. The metric scores it again, with the test's own labels and options.
"""

import pprint
import sys
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import mmcv
import mmdet
import mmengine
import numpy as np
import torch
import torchvision
import xxhash
from mmdet.structures import DetDataSample
from mmengine.dist import all_gather_object, broadcast_object_list, get_dist_info, get_world_size, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop, Runner, TestLoop, ValLoop
from mmengine.structures import InstanceData

from pi_mmdet.core.version import __version__
from pi_mmdet.io.atomic import replacing
from pi_mmdet.plugins.compat.mmcv_ops import has_compiled_ops
from pi_mmdet.plugins.data.dataset import GroupedDataset
from pi_mmdet.plugins.evaluation import PersonDetections
from pi_mmdet.plugins.running.devices import device_name
from pi_mmdet.plugins.running.overriding import overridden

KEPT_FILE = "last_validation.npz"
#: Part of the fingerprint, so a file of another version is not reused.
_VERSION = 2
_FIELDS = ("bboxes", "scores", "labels")
_VERSIONED_PACKAGES = {"numpy", "torch", "torchvision", "mmcv", "mmdet", "mmengine", "pi_mmdet"}
_REPEATABLE_STEPS = {"LoadImageFromFile", "Resize", "FixScaleResize", "Pad", "LoadAnnotations", "PackDetInputs"}
#: These neither change a model's output nor need its images.
_PASSIVE_HOOKS = {
    *("RuntimeInfoHook", "IterTimerHook", "DistSamplerSeedHook", "LoggerHook", "ParamSchedulerHook", "CheckpointHook"),
    *("DetVisualizationHook", "NumClassCheckHook", "EMAHook"),
    *("DivergenceHook", "FastLayersHook", "DetectionReuseHook", "SharedStatisticsHook"),
}
_LOADER_SPEED = ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor")


class DetectionReuseHook(Hook):
    """Runs last, so that it sees the weights that an EMA hook has swapped in. The caller closes `cleanup`."""

    priority = "LOWEST"

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._fingerprint: str | None = None
        self._outputs: dict[str, dict[str, Any]] | None = None

    def before_val_epoch(self, runner: Runner) -> None:
        if runner.iter >= runner.max_iters and _is_repeatable(runner.val_loop):
            self._fingerprint = _fingerprint(runner.val_loop, "val") if is_main_process() else None
            self._outputs = {}

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence[DetDataSample] = ()
    ) -> None:
        if self._outputs is not None:
            for sample in outputs:
                found = {name: _array(sample.pred_instances[name]) for name in _FIELDS}
                self._outputs.setdefault(str(sample.img_path), {**found, "shape": sample.ori_shape})

    def after_val(self, runner: Runner) -> None:
        if self._outputs is None:
            return
        # As in the metric, the first rank's output counts for an image that the sampler has repeated.
        by_path = {path: found for part in all_gather_object(self._outputs)[::-1] for path, found in part.items()}
        self._outputs = None
        paths = [str(image["img_path"]) for image in _images(runner.val_loop)] if self._fingerprint else []
        if paths and by_path.keys() == set(paths):
            found = [by_path[path] for path in paths]
            arrays: dict[str, Any] = {name: np.concatenate([each[name] for each in found]) for name in _FIELDS}
            arrays.update(counts=[len(each["scores"]) for each in found], shapes=[each["shape"] for each in found])
            with replacing(Path(runner.work_dir, KEPT_FILE)) as scratch:
                np.savez(scratch, fingerprint=str(self._fingerprint), **arrays)

    def before_test_epoch(self, runner: Runner) -> None:
        loop, path = runner.test_loop, Path(runner.cfg.load_from).expanduser().parent / KEPT_FILE
        shared = [_read(path, loop) if is_main_process() and path.is_file() and _is_repeatable(loop) else None]
        broadcast_object_list(shared)
        if (kept := shared[0]) is None:
            return
        samples = _samples(kept, _images(loop))
        runner.logger.info(
            f"Reusing the detections in {path}: training ended by running these weights on the same {len(samples):,} "
            "images with the same settings. Add --no-reuse to run the model again."
        )
        rank, ranks = get_dist_info()
        replay = _OneBatch([samples[rank::ranks] or samples[:1]])
        replay.dataset = loop.dataloader.dataset
        self._cleanup.enter_context(overridden(loop, "dataloader", replay))
        self._cleanup.enter_context(overridden(runner.model, "test_step", lambda batch: batch))


class _OneBatch(list[list[DetDataSample]]):
    """Stands in for a data loader. Going through the test loop keeps every hook and every logged name."""

    dataset: Any


def _is_repeatable(loop: BaseLoop) -> bool:
    """Whether the fingerprint covers all that decides the output, and nothing needs more than the boxes."""
    runner, dataset = loop.runner, loop.dataloader.dataset
    if type(loop) not in (ValLoop, TestLoop) or type(dataset) is not GroupedDataset:
        return False
    steps = dataset.pipeline.transforms
    return (
        all(isinstance(metric, PersonDetections) for metric in loop.evaluator.metrics)
        and all(type(step).__name__ in _REPEATABLE_STEPS for step in steps)
        and {"img_id", "img_path", "ori_shape"} <= set(getattr(steps[-1], "meta_keys", ()))
        and all(type(hook).__name__ in _PASSIVE_HOOKS and not getattr(hook, "draw", False) for hook in runner.hooks)
        and runs_only_versioned_code(runner.cfg, [*runner.model.modules(), *steps, *runner.hooks])
        and not getattr(loop.dataloader.sampler, "shuffle", True)
    )


def runs_only_versioned_code(cfg: Any, parts: Iterable[object]) -> bool:
    """A user's own code can change without a new version. A part's attributes count too, such as a head's coder."""
    imports = (cfg.get("custom_imports") or {}).get("imports") or ()
    modules = [type(each).__module__ for part in parts for each in (part, *vars(part).values())]
    packages = {name.partition(".")[0] for name in (*modules, *([imports] if isinstance(imports, str) else imports))}
    return packages <= _VERSIONED_PACKAGES | sys.stdlib_module_names


def _fingerprint(loop: BaseLoop, stage: str) -> str | None:
    """A hash of the weights in memory, the images' bytes, the settings, the precision, the device and the libraries."""
    cfg = loop.runner.cfg.to_dict()
    loader = {key: value for key, value in cfg[f"{stage}_dataloader"].items() if key not in _LOADER_SPEED}
    settings = [
        [_VERSION, __version__, *(each.__version__ for each in (torch, torchvision, mmcv, mmdet, mmengine, cv2))],
        [cfg["model"], cfg.get("data_preprocessor"), cfg.get("compile"), loader, loop.fp16],
        [cfg["env_cfg"].get(key) for key in ("channels_last", "fold_batch_norm", "amp")],
        [device_name(), has_compiled_ops(), torch.are_deterministic_algorithms_enabled()],
        [torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32],
        # An image is padded to the size of the others in its batch, and the ranks decide which those are.
        get_world_size() if loop.dataloader.batch_size != 1 else None,
    ]
    digest = xxhash.xxh3_128(pprint.pformat(settings).encode())
    for weights in loop.runner.model.state_dict().values():
        digest.update(weights.cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    try:
        for image in _images(loop):
            digest.update(xxhash.xxh3_128_digest(Path(image["img_path"]).read_bytes()))
    except OSError:
        # The loader will report it, or reads it from a storage backend.
        return None
    return digest.hexdigest()


def _images(loop: BaseLoop) -> list[dict[str, Any]]:
    dataset = loop.dataloader.dataset
    infos = map(dataset.get_data_info, range(len(dataset)))
    return [{key: info[key] for key in ("img_id", "img_path")} for info in infos]


def _array(values: torch.Tensor) -> Any:
    return (values.float() if values.dtype == torch.bfloat16 else values).cpu().numpy()


def _read(path: Path, loop: BaseLoop) -> dict[str, Any] | None:
    try:
        with np.load(path) as file:
            if str(file["fingerprint"]) == _fingerprint(loop, "test"):
                return {name: file[name] for name in (*_FIELDS, "counts", "shapes")}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        loop.runner.logger.warning(f"{path} is damaged, so the model runs again.")
    return None


def _samples(kept: dict[str, Any], images: Sequence[dict[str, Any]]) -> list[DetDataSample]:
    columns = [torch.tensor(kept[name]).split(kept["counts"].tolist()) for name in _FIELDS]
    return [
        DetDataSample(
            metainfo={**image, "ori_shape": tuple(shape)},
            pred_instances=InstanceData(**dict(zip(_FIELDS, found, strict=True))),
        )
        for image, shape, *found in zip(images, kept["shapes"].tolist(), *columns, strict=True)
    ]
