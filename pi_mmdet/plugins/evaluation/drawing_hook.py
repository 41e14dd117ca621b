"""`--show-dir`: each test image, drawn as in the report's gallery."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.images import open_image
from pi_mmdet.formats.labels.source import PathLike
from pi_mmdet.grouping.people import People
from pi_mmdet.io.atomic import replacing
from pi_mmdet.measures.scoring.scenes import SHOWN_SCORE, make_scene
from pi_mmdet.plugins.data.log import log_notes
from pi_mmdet.plugins.evaluation.detections_metric import PersonDetections
from pi_mmdet.plugins.evaluation.ground_truth import GroundTruth, Prediction
from pi_mmdet.report.drawing import draw_scene


@HOOKS.register_module()
class SceneDrawingHook(Hook):
    """Draws each tested image into `out_dir`: people by group, and confident detections by how well they fit."""

    def __init__(self, out_dir: PathLike) -> None:
        self.out_dir = Path(out_dir)

    def before_test(self, runner: Runner) -> None:
        dataset = runner.test_dataloader.dataset
        ours = [metric for metric in runner.test_evaluator.metrics if isinstance(metric, PersonDetections)]
        self._truth = ours[0].truth if ours else GroundTruth(dataset.metainfo, dataset, {})
        self._people = People.of(self._truth.labels, self._truth.source.person_classes)
        if self.out_dir.is_file():
            raise InputError(f"--show-dir {self.out_dir} is a file. Give a folder for the drawings.")

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence[DetDataSample] = ()
    ) -> None:
        for sample in outputs:
            self._draw(self._truth.prediction(sample.to_dict()))

    def after_test(self, runner: Runner) -> None:
        text = f"Drawings, with the detections that score over {SHOWN_SCORE}: {self.out_dir}."
        log_notes([Note(f"{text} They show people beside their group's name; share them with care.")])

    def _draw(self, prediction: Prediction) -> None:
        people, grouping = self._people, self._truth.grouping
        here = np.arange(people.starts[prediction.image], people.starts[prediction.image + 1])
        names = [grouping.names[code] if code >= 0 else None for code in grouping.of_box[people.rows[here]]]
        groups = [
            name if countable and name in grouping.counted else None
            for name, countable in zip(names, people.countable[here], strict=True)
        ]
        original = Path(prediction.path)
        scene = make_scene(
            original.name, people.boxes[here], groups, people.crowd[here], prediction.boxes, prediction.scores
        )
        with replacing(self._target(prediction)) as scratch:
            draw_scene(open_image(original), scene, grouping.counted).save(scratch, "JPEG", quality=90)

    def _target(self, prediction: Prediction) -> Path:
        """The image's own path under `out_dir`, with a suffix that cannot overwrite an original or another drawing."""
        original, folder = Path(prediction.path), self._truth.image_folder(prediction)
        inside = original.relative_to(folder) if original.is_relative_to(folder) else Path(original.name)
        name = inside.stem if inside.suffix == ".jpg" else inside.name
        return self.out_dir.joinpath(*(part for part in inside.parent.parts if part != ".."), f"{name}.drawn.jpg")
