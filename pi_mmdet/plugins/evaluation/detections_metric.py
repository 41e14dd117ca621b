"""Collect a run's detections of people from every rank, and save them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.dist import all_gather_object, broadcast_object_list, is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.runner import ValLoop

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Note, Source
from pi_mmdet.formats import write_detections
from pi_mmdet.formats.labels.source import PathLike, as_names, as_paths
from pi_mmdet.formats.readers.detections.saved_detections import FORMAT, SIGNATURE
from pi_mmdet.io.overwriting import check_file
from pi_mmdet.io.raw_file import sha256_of
from pi_mmdet.plugins.compat.loop_handover import UsesLoop
from pi_mmdet.plugins.data.log import log_notes
from pi_mmdet.plugins.evaluation.ground_truth import GroundTruth, Prediction

DETECTIONS_FILE = "detections.json"


@METRICS.register_module()
class PersonDetections(BaseMetric, UsesLoop):
    """Writes any detector's detections of people to `detections.json`, for `pi-mmdet audit`. It scores nothing.

    Args:
        ann_file, groups, attribute, tone_scale, person_classes, assume: as for `GroupedDataset`, and by default the
            dataset's.
        model_classes: the name of each class index that the model predicts; by default the dataset's classes.
        out_dir: by default `WORK_DIR/audit` in testing, and `WORK_DIR/audit/iter_N` in validation.
    """

    default_prefix = "inequity"

    truth: GroundTruth

    def __init__(
        self,
        ann_file: PathLike | None = None,
        groups: PathLike | Sequence[PathLike] | None = None,
        *,
        attribute: str | None = None,
        tone_scale: str | None = None,
        person_classes: Sequence[str] | None = None,
        assume: Sequence[str] | None = None,
        model_classes: Sequence[str] | None = None,
        out_dir: PathLike | None = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(prefix=prefix)
        given = {
            "labels": Path(ann_file).expanduser() if ann_file else None,
            "groups": None if groups is None else as_paths(groups),
            "attribute": attribute,
            "tone_scale": tone_scale,
            "person_classes": as_names(person_classes) if person_classes else None,
            "assume": as_names(assume) if assume else None,
        }
        self._overrides = {field: value for field, value in given.items() if value is not None}
        self.model_classes = as_names(model_classes or ())
        self.out_dir = Path(out_dir) if out_dir else None

    @property
    def dataset_meta(self) -> dict[str, Any] | None:
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, metainfo: dict[str, Any]) -> None:
        """The runner sets this before it trains or tests, so bad labels stop the run before it starts."""
        self._dataset_meta = metainfo
        dataset = self.loop and self.loop.dataloader.dataset
        self.truth = GroundTruth(metainfo, dataset, self._overrides, self.model_classes)
        self.check_options()

    def check_options(self) -> None:
        """Raise now the `InputError` that `compute_metrics` would raise after all the inference."""
        if self.out_dir and self.out_dir.is_file():
            raise InputError(f"The metric's out_dir {self.out_dir} is a file. Give a folder.")
        if folder := self.known_folder():
            check_file(folder / DETECTIONS_FILE, SIGNATURE)

    def known_folder(self) -> Path | None:
        """`folder`, if that is known before the run. A validation's is named by its step."""
        return self.folder() if self.out_dir or (self.loop and not isinstance(self.loop, ValLoop)) else None

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        if self._dataset_meta is None:
            raise InputError("The metric does not know the dataset. Set metric.dataset_meta = dataset.metainfo first.")
        self.results.extend(map(self.truth.prediction, data_samples))

    def evaluate(self, size: int) -> dict[str, float]:
        """Score each image once, in the labels' order, however the sampler padded and split them.

        The base class removes the padding by position, and passes results through a folder that all nodes must share.
        """
        by_image: dict[int, Prediction] = {}
        for prediction in (each for part in all_gather_object(self.results) for each in part):
            by_image.setdefault(prediction.image, prediction)
        self.results.clear()
        shared: list[dict[str, float]] = [{}]
        if is_main_process():
            values = self.compute_metrics([by_image[image] for image in sorted(by_image)])
            shared[0] = {f"{self.prefix}/{name}": value for name, value in values.items()}
        broadcast_object_list(shared)
        return shared[0]

    def compute_metrics(self, results: list[Prediction]) -> dict[str, float]:
        self.save_detections(results)
        return {}

    def save_detections(self, predictions: Sequence[Prediction]) -> Detections:
        if not predictions:
            raise InputError("No image was evaluated. Check the dataset's `indices`.")
        path = self.folder() / DETECTIONS_FILE
        image = np.concatenate([np.full(len(each.scores), each.image, np.int64) for each in predictions])
        boxes = np.concatenate([each.boxes for each in predictions])
        scores = np.concatenate([each.scores for each in predictions])
        usable = np.isfinite(boxes).all(axis=1) & np.isfinite(scores) & (boxes[:, 2:] >= 0).all(axis=1)
        notes = []
        if rotated := [each.path for each in predictions if each.rotated]:
            text = (
                f"{len(rotated):,} images, such as {Path(rotated[0]).name}, were loaded with their width and height "
                "swapped, compared with their labels. A camera's orientation tag does that. If the boxes were drawn on "
                "the unrotated pixels, load them with LoadImageFromFile's color_type='color_ignore_orientation'."
            )
            notes.append(Note(text, "warning"))
        if not usable.all():
            text = f"{(~usable).sum():,} detections are not finite or have a negative size, and were left out."
            notes.append(Note(f"{text} The training may have diverged.", "warning"))
        if not len(scores):
            text = (
                "The model detected no person in any image, so AP is 0 for every group and the gaps mean nothing. "
                "Train it for longer, or check its checkpoint, its classes and the score_thr in model.test_cfg."
            )
            notes.append(Note(text, "warning"))
        detections = Detections(path.stem, image[usable], boxes[usable], scores[usable], notes=tuple(notes))
        if len(predictions) < len(self.truth.labels.images):
            detections = replace(detections, images_seen=len(predictions))
        if self.loop:
            detections = replace(detections, precision=self.loop.runner.message_hub.get_info("precision"))
        check_file(path, SIGNATURE)
        write_detections(path, detections, self.truth.labels, np.array([each.image for each in predictions]))
        seen = f"{len(predictions):,} of the {len(self.truth.labels.images):,} labelled images"
        log_notes([*notes, Note(f"Detections of people in {seen}: {path}")])
        source = Source("detections", str(path), FORMAT, sha256_of(path))
        return replace(detections, sources=(source,))

    def folder(self) -> Path:
        """Where this evaluation's files go."""
        if self.out_dir:
            return self.out_dir
        if self.loop is None:
            raise InputError("Outside a runner the metric has no work_dir. Give it out_dir.")
        folder = Path(self.loop.runner.work_dir) / "audit"
        return folder / f"iter_{self.loop.runner.iter}" if isinstance(self.loop, ValLoop) else folder
