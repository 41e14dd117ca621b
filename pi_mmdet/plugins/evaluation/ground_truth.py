"""The ground truth that a run is scored against, and the matching of a model's output to its images and classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.class_names import DUMMY_PARENT
from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.labels.source import LabelSource, as_names
from pi_mmdet.plugins.data.class_names import person_indices, plain_name
from pi_mmdet.plugins.data.dataset import GroupedDataset
from pi_mmdet.plugins.data.grouping import Grouping
from pi_mmdet.plugins.data.image_files import check_image_size
from pi_mmdet.plugins.data.log import log_notes


@dataclass(frozen=True)
class Prediction:
    """One image's detections of people: `x, y, w, h` in pixels of the original image.

    Attributes:
        rotated: the image was loaded with its width and height swapped, compared with its labels.
    """

    image: int
    path: str
    boxes: Floats
    scores: Floats
    rotated: bool = False


class GroundTruth:
    """The labels of a dataset that is being validated or tested.

    Args:
        metainfo: the dataset's metainfo.
        dataset: the dataset itself, where a runner has it.
        overrides: fields of `LabelSource` that replace the dataset's.
        model_classes: the name of each class index, where those are not the dataset's classes.
    """

    def __init__(
        self, metainfo: Any, dataset: Any, overrides: Mapping[str, Any], model_classes: Sequence[str] | None = None
    ) -> None:
        if not isinstance(metainfo, Mapping):
            raise InputError("The grouped metric scores one label file, not a ConcatDataset. Test each part by itself.")
        own = LabelSource.from_plain(metainfo["label_source"]) if "label_source" in metainfo else None
        self.source = replace(own or _source_of_other(dataset, overrides), **overrides)
        self.skips_uncounted = bool(metainfo.get("skips_uncounted"))
        if isinstance(dataset, GroupedDataset) and own and own == replace(self.source, attribute=own.attribute):
            self.labels = dataset.labels
        else:
            self.labels = self.source.load()
            log_notes(self.labels.notes)
        self._by_id = own is not None and own.labels == self.source.labels

        self._classes = as_names(model_classes or metainfo.get("classes") or ())
        self._people = person_indices(self._classes, self.source.person_classes)
        if not self._people:
            raise InputError(
                f"None of the model's classes ({', '.join(self._classes[:12]) or 'the dataset names none'}) is one of "
                f"{', '.join(self.source.person_classes)}. Name those that are people with person_classes, or the "
                "model's classes with the metric's model_classes."
            )
        if dataset is not None and not self._by_id:
            self._check_dataset(dataset, trust_order=bool(model_classes))

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.labels, self.source)

    def prediction(self, sample: Mapping[str, Any]) -> Prediction:
        """The people in a data sample's `pred_instances`, which detectors have already scaled back to the original."""
        if not {"img_id", "img_path"} <= sample.keys():
            raise InputError("The test pipeline's PackDetInputs must keep img_id and img_path in its meta_keys.")
        found = sample["pred_instances"]
        if len(found["labels"]) and (last := int(found["labels"].max())) >= len(self._classes):
            raise InputError(
                f"The model predicts class {last}, but only {len(self._classes)} classes are named "
                f"({', '.join(self._classes[:12])}). List the model's own, in order, in the dataset's "
                "metainfo=dict(classes=...) or in the metric's model_classes."
            )
        is_person = np.isin(found["labels"].cpu().numpy(), self._people)
        boxes, scores = (found[key].detach().cpu().to(torch.float64).numpy()[is_person] for key in ("bboxes", "scores"))
        boxes[:, 2:] -= boxes[:, :2]
        row = self._row_by_id[sample["img_id"]] if self._by_id else self._row_of_path(sample["img_path"])
        path, shape = str(sample["img_path"]), sample.get("ori_shape")
        rotated = shape is not None and check_image_size(path, (shape[1], shape[0]), self.labels, row, self.source)
        return Prediction(row, path, boxes, scores, rotated)

    def image_folder(self, example: Prediction) -> Path:
        """The folder in which the labels' image names start."""
        if self._by_id and self.source.images is not None:
            return self.source.images
        path, name = Path(example.path), _posix(self.labels.images["name"][example.image])
        return path.parents[len(name.parts) - 1] if path.parts[-len(name.parts) :] == name.parts else path.parent

    @cached_property
    def _row_by_id(self) -> dict[int | str, int]:
        images = zip(self.labels.images["name"], self.labels.images["id"], strict=True)
        return {name if number is None else number: row for row, (name, number) in enumerate(images)}

    @cached_property
    def _row_by_name(self) -> dict[str, int]:
        """Each image's row by its full name, and also by its file name and its stem where those are unique."""
        names = [_posix(name) for name in self.labels.images["name"]]
        rows: dict[str, int] = {}
        for keys in ([name.stem for name in names], [name.name for name in names], list(map(str, names))):
            counts = Counter(keys)
            rows.update({key: row for row, key in enumerate(keys) if counts[key] == 1})
        return rows

    def _row_of_path(self, image_path: str) -> int:
        path = _posix(image_path)
        endings = [str(PurePosixPath(*path.parts[start:])) for start in range(len(path.parts))]
        for key in (*endings, path.stem):
            if key in self._row_by_name:
                return self._row_by_name[key]
        raise InputError(
            f"The dataset's image {image_path} is not in {self.source.labels}, whose images are named like "
            f"{self.labels.images['name'][0]!r}. Give the metric the ann_file of the split that is being tested."
        )

    def _check_dataset(self, dataset: Any, trust_order: bool) -> None:
        """Find a mismatch before the run, and not at the end of the first epoch."""
        paths = dict.fromkeys(dataset.get_data_info(index)["img_path"] for index in range(len(dataset)))
        rows = Counter(map(self._row_of_path, paths))
        if len(paths) > len(rows):
            name = self.labels.images["name"][rows.most_common(1)[0][0]]
            raise InputError(
                f"Several of the dataset's images would be scored as {name!r} of {self.source.labels}. Give the "
                "metric labels that name each image with its folder."
            )
        # CocoDataset numbers classes in its file's order, whatever the order of their names in the config.
        numbered = [plain_name(self.labels.categories.get(number, "")) for number in getattr(dataset, "cat_ids", ())]
        unlisted = Counter(numbered) - Counter(map(plain_name, self._classes))
        same_names = len(numbered) == len(self._classes) and set(unlisted) <= {DUMMY_PARENT}
        if same_names and not trust_order and person_indices(numbered, self.source.person_classes) != self._people:
            raise InputError(
                f"The dataset numbers its classes as in its file ({', '.join(numbered[:12])}), not as its metainfo "
                f"lists them ({', '.join(self._classes[:12])}), so it is unclear which index is a person. Give the "
                "order that the model was trained with as the metric's model_classes."
            )


def _source_of_other(dataset: Any, overrides: Mapping[str, Any]) -> LabelSource:
    if "labels" in overrides:
        return LabelSource(overrides["labels"])
    if isinstance(dataset, GroupedDataset):
        raise InputError("A GroupedDataset that is validated or tested needs test_mode=True. Add it to the config.")
    if not getattr(dataset, "ann_file", None):
        raise InputError("The grouped metric has no labels. Give it ann_file, or use it with a GroupedDataset.")
    return LabelSource(Path(dataset.ann_file))


def _posix(path: str) -> PurePosixPath:
    return PurePosixPath(str(path).replace("\\", "/"))
