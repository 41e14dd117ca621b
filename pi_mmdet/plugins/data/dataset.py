"""`GroupedDataset`: a detection dataset that knows each person's group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset, CocoDataset
from mmdet.registry import DATASETS

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import PERSON_CLASSES
from pi_mmdet.formats.image_orientation import applies_orientation, check_orientation
from pi_mmdet.formats.labels.source import LabelSource, PathLike, as_names
from pi_mmdet.grouping.left_out import left_out_notes
from pi_mmdet.plugins.data.description import counts_note, files_note
from pi_mmdet.plugins.data.group_codes import NO_LABEL, decode_groups, encode_groups
from pi_mmdet.plugins.data.grouping import Grouping
from pi_mmdet.plugins.data.image_files import check_image_size, find_image_files, image_size
from pi_mmdet.plugins.data.instances import InstanceTable
from pi_mmdet.plugins.data.log import log_notes
from pi_mmdet.plugins.data.pasting import PasteGroup


@DATASETS.register_module()
class GroupedDataset(BaseDetDataset):
    """Boxes from any label format that pi_mmdet reads, each person with their group.

    After the pipeline, `gt_instances.groups` holds an index into `metainfo["groups"]` for each box, or -1. The model's
    classes are `metainfo["classes"]`: by default `person` alone, and `"coco"` for COCO's 80. Categories are matched to
    them by name.

    Args:
        ann_file: the ground-truth labels.
        split: instead of `ann_file`, `groups` and `data_prefix`, find this split's files in BDD100K's layout, under
            `data_root` or else `$BDD100K_ROOT`.
        groups: one or more group tables, or the paper's label files.
        attribute: the attribute that defines the groups, such as `campus` or `skin_tone+age`. The default is
            `skin_tone`, if the labels have it.
        tone_scale: `fitzpatrick` or `monk`, for skin tones given as numbers.
        person_classes: the categories that are people.
        assume: values of `--assume`, which settle doubts about the labels.
        all_images: in training, also use the images in which nobody has a group label.
        skip_uncounted: in testing, leave out the images in which nobody is in a group.
        cache: keep the parsed labels on disk for the next run.
        **kwargs: the arguments of MMDetection's `BaseDetDataset`.
    """

    METAINFO = {"classes": ("person",)}

    labels: Labels
    grouping: Grouping

    def __init__(
        self,
        ann_file: PathLike | None = None,
        *,
        split: str | None = None,
        groups: PathLike | Sequence[PathLike] | None = None,
        attribute: str | None = None,
        tone_scale: str | None = None,
        person_classes: Sequence[str] = PERSON_CLASSES,
        assume: Sequence[str] = (),
        all_images: bool = False,
        skip_uncounted: bool = False,
        cache: bool = True,
        data_root: PathLike | None = None,
        data_prefix: Mapping[str, str] | None = None,
        metainfo: Mapping[str, Any] | None = None,
        serialize_data: bool = False,
        **kwargs: Any,
    ) -> None:
        self._files = {
            "ann_file": ann_file,
            "split": split,
            "groups": groups,
            "data_root": data_root,
            "data_prefix": data_prefix,
            "cache": cache,
            "attribute": attribute,
            "tone_scale": tone_scale,
            "person_classes": person_classes,
            "assume": assume,
        }
        self.all_images = all_images
        self.skip_uncounted = skip_uncounted
        #: Set by a wrapper that runs more transforms, and decodes the groups after them.
        self.keeps_groups_encoded = False
        if metainfo and metainfo.get("classes") == "coco":
            metainfo = {**metainfo, **CocoDataset.METAINFO}
        super().__init__(data_root=str(data_root or ""), metainfo=metainfo, serialize_data=serialize_data, **kwargs)

    def full_init(self) -> None:
        """Load the data, and then count and check the images that `filter_cfg` and `indices` have left."""
        if self._fully_initialized:
            return
        super().full_init()
        entries = self.data_list or [BaseDetDataset.get_data_info(self, index) for index in range(len(self))]
        files = {info["image_row"]: info["img_path"] for info in entries}
        kept = list(files) if len(files) < len(self.labels.images) else None
        log_notes([counts_note(self.labels, self._source, kept)])
        if applies_orientation(getattr(step, "color_type", None) for step in self.pipeline.transforms):
            log_notes(check_orientation(self.labels, list(files), list(files.values())))
        for step in self.pipeline.transforms:
            if isinstance(step, PasteGroup):
                step.use_dataset(self)

    def load_data_list(self) -> list[dict[str, Any]]:
        source = LabelSource.from_dataset_config(self._files)
        self.ann_file, self.data_prefix = str(source.labels), {"img": str(source.images)}
        self.labels = source.load(masks=True)
        left_out = left_out_notes(self.labels, source.person_classes, source.attribute, "person_classes")
        log_notes([files_note(source, self.labels), *self.labels.notes, *left_out])
        self.grouping = Grouping.of(self.labels, source)
        classes = as_names(self._metainfo["classes"])
        self._table = InstanceTable(self.labels, classes, source)
        self._metainfo.update(classes=classes, groups=self.grouping.names, has_masks=self._table.has_masks)
        if self.test_mode:
            # For the metric. A training set's metainfo goes into checkpoints, which need no paths.
            self._metainfo.update(label_source=source.as_plain(), skips_uncounted=self.skip_uncounted)

        rows, choice = self._choose_images()
        files = find_image_files(self.labels, rows, source)
        log_notes([*self._table.notes, choice])
        self._fit_pipeline_to_masks()
        self._source = source
        names, ids = (self.labels.images[column].take(rows).tolist() for column in ("name", "id"))
        self._sizes = np.nan_to_num(self.labels.images[["width", "height"]].to_numpy(np.float64)).astype(np.int64)
        return [
            {"img_path": file, "img_id": name if number is None else number, "image_row": row}
            for file, name, number, row in zip(files, names, ids, rows.tolist(), strict=True)
        ]

    def filter_data(self) -> list[dict[str, Any]]:
        """Apply `filter_cfg`'s `filter_empty_gt`, and its `min_size` for images whose labels state a size."""
        if self.test_mode or not self.filter_cfg:
            return self.data_list
        sides = self._sizes.min(axis=1)
        wanted = (sides == 0) | (sides >= self.filter_cfg.get("min_size", 0))
        if self.filter_cfg.get("filter_empty_gt"):
            wanted &= self._table.box_counts() > 0
        kept = [info for info in self.data_list if wanted[info["image_row"]]]
        if not kept:
            raise InputError(
                f"The dataset's filter_cfg={self.filter_cfg} leaves no image of {self.ann_file}. Relax it."
            )
        if len(kept) < len(self.data_list):
            log_notes([Note(f"filter_cfg leaves out {len(self.data_list) - len(kept):,} of them.")])
        return kept

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        size = self._sizes[info["image_row"]]
        info["width"], info["height"] = size.tolist() if size.all() else image_size(info["img_path"])
        info["instances"] = self._table.instances(info["image_row"], self.grouping.of_box)
        if self.return_classes:
            info.update(text=self._metainfo["classes"], caption_prompt=self.caption_prompt, custom_entities=True)
        return info

    def get_cat_ids(self, idx: int) -> list[int]:
        return self._table.label[self._box_rows(idx)].tolist()

    def get_group_ids(self, idx: int) -> list[int]:
        """The group of each of an image's boxes that is trained on, without opening the image."""
        rows = self._box_rows(idx)
        return self.grouping.of_box[rows[~self._table.ignored[rows]]].tolist()

    def prepare_data(self, idx: int) -> Any:
        info = encode_groups(self.get_data_info(idx))
        stated = info["height"], info["width"]
        results = self.pipeline(info)
        # Only a few sizes are checked before the run. The loader has noted this one, and the metric checks its own.
        if not self.test_mode and (loaded := tuple(info.get("ori_shape", stated))) != stated:
            check_image_size(info["img_path"], loaded[::-1], self.labels, info["image_row"], self._source)
        return results if self.keeps_groups_encoded else decode_groups(results, self.grouping.names)

    def renumber_groups(self, names: tuple[str, ...]) -> None:
        """Number the groups as in `names`, which includes this dataset's groups, so that datasets can be joined."""
        new_index = np.array([*map(names.index, self.grouping.names), NO_LABEL], np.int64)
        self.grouping = replace(self.grouping, names=names, of_box=new_index[self.grouping.of_box])
        self._metainfo["groups"] = names

    def _box_rows(self, idx: int) -> Ints:
        row = super().get_data_info(idx)["image_row"]
        return self._table.rows_of(row)

    def _choose_images(self) -> tuple[Ints, Note]:
        total = len(self.labels.images)
        if self.test_mode and self.skip_uncounted:
            if self.grouping.attribute is None:
                raise InputError(
                    f"skip_uncounted needs groups, and {self.ann_file} has none. Add them, or turn it off."
                )
            chosen, rule = self.grouping.counted_images, "a counted person (skip_uncounted)"
        elif self.test_mode or self.all_images or self.grouping.labelled_images.all():
            return np.arange(total), Note(f"Using all {total:,} images.")
        else:
            chosen, rule = self.grouping.labelled_images, "a labelled person (all_images=True uses every image)"
        return np.flatnonzero(chosen), Note(f"Using the {chosen.sum():,} of {total:,} images that hold {rule}.")

    def _fit_pipeline_to_masks(self) -> None:
        """Let the same pipeline work for labels with masks and without."""
        loaders = [step for step in self.pipeline.transforms if getattr(step, "with_mask", False)]
        if not self._table.has_masks:
            for loader in loaders:
                loader.with_mask = False
        elif loaders and not self.test_mode and (count := self._table.count_without_mask()):
            raise InputError(
                f"{count:,} boxes in {self.ann_file} have no mask, and LoadAnnotations(with_mask=True) would not "
                "train on them. Give them masks or mark them `ignore`, or set with_mask=False to learn boxes alone."
            )
