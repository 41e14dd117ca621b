"""`pi_mmdet.audit` as a `torchmetrics.Metric`, for training loops that are not MMDetection's."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import torch

from pi_mmdet.audit.api import audit
from pi_mmdet.audit.result import AuditResult
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import AP, AP50, AP75, BAP, MISS_RATE
from pi_mmdet.core.option import Section
from pi_mmdet.core.options import OPTIONS, in_sections
from pi_mmdet.core.settings import GATES
from pi_mmdet.core.vocabulary import PERSON_CLASSES
from pi_mmdet.formats import load_labels
from pi_mmdet.formats.detections.boxes import parse_box_format
from pi_mmdet.formats.labels.source import as_names
from pi_mmdet.formats.readers.shared.image_dicts import PREDICTION_KEYS, image_key, plain_image
from pi_mmdet.report.scalars import logged_values

try:
    from torchmetrics import Metric
    from torchmetrics.utilities import dim_zero_cat, rank_zero_warn
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("AuditMetric needs torchmetrics. Run: pip install 'pi_mmdet[torchmetrics]'") from error

Image = dict[str, Any]

_AUDIT_OPTIONS = OPTIONS.keys() - {"out", *in_sections(Section.MODEL, Section.FIX)}


class AuditMetric(Metric):
    """AP and miss rates for each group of people, and their gaps, from the inputs of `MeanAveragePrecision`.

    `compute()` gives a flat dict such as `{"all/AP": ..., "child/AP": ..., "child-adult/bAP": ...}`. It depends
    neither on the order of the images nor on how they are shared among the ranks. Give each target an `image_id` or a
    `file_name`, so that the images which a `DistributedSampler` repeats are counted once.

    Args:
        attribute: the key of the targets that makes the groups.
        box_format: `xyxy`, `xywh` or `cxcywh`, for both the predictions and the targets.
        metric_items: the metrics of `results.csv` that are returned for the whole set.
        slice_items: the same for each slice of `by`.
        **options: those of `pi_mmdet.audit`, such as `classes` and `resamples`, and those of `torchmetrics.Metric`.

    Attributes:
        result: the audit behind the latest `compute()`. `result.save(folder)` writes its report.
    """

    is_differentiable = False
    higher_is_better = None
    full_state_update = False

    #: A line of JSON per image, as bytes. Unlike a tensor per key, this carries text and ids between ranks.
    records: list[torch.Tensor]

    def __init__(
        self,
        attribute: str | Sequence[str] | None = None,
        *,
        box_format: str | None = None,
        metric_items: Sequence[str] = (AP, AP50, AP75, BAP, MISS_RATE),
        slice_items: Sequence[str] = (AP,),
        **options: Any,
    ) -> None:
        super().__init__(**{name: value for name, value in options.items() if name not in _AUDIT_OPTIONS})
        self._options = {name: value for name, value in options.items() if name in _AUDIT_OPTIONS}
        self._options["attribute"] = attribute
        self._box_format = parse_box_format(box_format)
        self._items = as_names(metric_items), as_names(slice_items)
        self.result: AuditResult | None = None
        self.add_state("records", default=[], dist_reduce_fx="cat")

    def update(self, preds: Sequence[Mapping[str, Any]], target: Sequence[Mapping[str, Any]]) -> None:
        """Add a batch: a dict per image of `boxes`, `labels`, and `scores` or attributes."""
        if isinstance(preds, Mapping) or isinstance(target, Mapping) or len(preds) != len(target):
            raise InputError("AuditMetric takes two lists of equal length, with a dict per image: preds, then target.")
        lines = bytearray()
        for position, (found, truth) in enumerate(zip(preds, target, strict=True)):
            truth = plain_image(truth, f"target[{position}]", self._box_format)
            found = plain_image(found, f"preds[{position}]", self._box_format)
            if "scores" not in found and (found.get("boxes") or found.get("bboxes")):
                raise InputError(f"preds[{position}] has no `scores`. Give the predictions first, then the targets.")
            found = {key: found[key] for key in PREDICTION_KEYS if key in found}
            lines += msgspec.json.encode([truth, found], order="sorted") + b"\n"
        if lines:
            self.records.append(torch.frombuffer(lines, dtype=torch.uint8).to(self.device))

    def forward(self, preds: Sequence[Mapping[str, Any]], target: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """As `update`. One batch has too few people to audit, so the dict is empty."""
        self.update(preds, target)
        return {}

    def sync(self, *args: Any, **kwargs: Any) -> None:
        # For a rank with no images, torchmetrics would send floats where the others send bytes.
        if isinstance(self.records, list) and not self.records:
            self.records.append(torch.empty(0, dtype=torch.uint8, device=self.device))
        super().sync(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self.result = None

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], exclude_state: Sequence[str] = "") -> torch.nn.Module:
        """The records are bytes, so they follow a change of device, and not one of type such as `set_dtype`."""
        records, self.records = self.records, []
        super()._apply(fn, exclude_state)
        self.records = [each.to(self.device) for each in records]
        return self

    def compute(self) -> dict[str, torch.Tensor]:
        """The audit's values as fractions. The dict is empty if no image has a person, as in a short sanity check."""
        stored = dim_zero_cat(self.records).cpu().numpy().tobytes() if len(self.records) else b""
        targets, predictions = _distinct_images(
            stored.splitlines(), any(self._options.get(gate) is not None for gate in GATES)
        )
        self.result = None
        if not self._has_people(targets):
            rank_zero_warn("AuditMetric has seen no person of the given `classes`, so there is nothing to audit.")
            return {}
        self.result = audit(targets, predictions, **self._options)
        for note in self.result.notes:
            if note.level == "warning":
                rank_zero_warn(note.text)
        # Apple's GPUs have no float64.
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        values = logged_values(self.result, *self._items)
        return {name: torch.tensor(value, dtype=dtype, device=self.device) for name, value in values.items()}

    def _has_people(self, targets: list[Image]) -> bool:
        if not targets:
            return False
        classes = self._options.get("classes") or PERSON_CLASSES
        names = as_names(classes if isinstance(classes, str) else list(map(str, classes)))
        reading = {name: value for name, value in self._options.items() if name in in_sections(Section.LABELS)}
        labels = load_labels(targets, **reading, classes=names)
        return bool((labels.is_person(names) & ~labels.boxes["crowd"] & ~labels.boxes["ignore"]).any())


def _distinct_images(lines: list[bytes], is_gated: bool) -> tuple[list[Image], list[Image]]:
    """The targets and predictions, once for each image id, in an order that depends only on their content."""
    # Sorted as text, images with similar boxes would be neighbours, like the frames of a video.
    pairs = [msgspec.json.decode(line) for line in sorted(lines, key=lambda line: hashlib.sha256(line).digest())]
    keys = [image_key(target) for target, _ in pairs]
    if None in keys or any(isinstance(key, list | dict) for key in keys):
        if any(count > 1 and b'boxes":[[' in line for line, count in Counter(lines).items()):
            # Equal records may be different images, so they cannot be dropped. Only a gate is worth ending a run for.
            seen, fix = "AuditMetric saw some images twice, as a DistributedSampler repeats them", "Give each target"
            if is_gated:
                raise InputError(f"{seen}, and no gate judges such counts. {fix} an `image_id`.")
            rank_zero_warn(f"{seen}, and counts them twice. {fix} an `image_id`.")
    else:
        by_key: dict[Any, list[Image]] = {}
        for key, pair in zip(keys, pairs, strict=True):
            if by_key.setdefault(key, pair)[0] != pair[0]:
                raise InputError(
                    f"AuditMetric has two different targets for the image {key!r}. Give each image of the data set its "
                    "own `image_id`, and call reset() after each epoch."
                )
        pairs = [by_key[key] for key in sorted(by_key, key=lambda key: (isinstance(key, str), key))]
    return [target for target, _ in pairs], [found for _, found in pairs]
