"""The files and options of a data set, as a config gives them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels
from pi_mmdet.core.vocabulary import PERSON_CLASSES
from pi_mmdet.formats import bdd100k_layout
from pi_mmdet.formats.labels.loading import load_labels

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class LabelSource:
    """The files and options that give a `Labels`. `images` is None where the folder is not known."""

    labels: Path
    groups: tuple[Path, ...] = ()
    images: Path | None = None
    attribute: str | None = None
    tone_scale: str | None = None
    person_classes: tuple[str, ...] = PERSON_CLASSES
    cache: bool = True
    assume: tuple[str, ...] = ()

    @classmethod
    def from_dataset_config(cls, config: Mapping[str, Any]) -> "LabelSource":
        """Find the files of a `GroupedDataset`'s config. Explicit paths override those that `split` implies.

        Relative paths start at `data_root`, as in MMDetection.
        """
        split, ann_file, groups = config.get("split"), config.get("ann_file"), config.get("groups")
        if not split and not ann_file:
            raise InputError(
                "The dataset names no labels. Give it ann_file, data_prefix=dict(img=FOLDER) and, where the groups "
                "are in a table, groups; or, for a folder in BDD100K's layout, split='train' or 'val'."
            )
        root = Path(config.get("data_root") or (bdd100k_layout.default_root() if split else "")).expanduser()
        prefix = (config.get("data_prefix") or {}).get("img") or ""
        labels = root / Path(ann_file).expanduser() if ann_file else bdd100k_layout.find_labels(root, str(split))
        return cls(
            labels=labels,
            groups=bdd100k_layout.find_groups(root, split, labels)
            if split and groups is None
            else as_paths(groups, root),
            images=bdd100k_layout.image_folder(root, split)
            if split and not prefix
            else root / Path(prefix).expanduser(),
            attribute=config.get("attribute"),
            tone_scale=config.get("tone_scale"),
            person_classes=as_names(config.get("person_classes") or PERSON_CLASSES),
            cache=config.get("cache", True),
            assume=as_names(config.get("assume") or ()),
        )

    def load(self, masks: bool = False) -> Labels:
        return load_labels(
            self.labels,
            self.groups,
            tone_scale=self.tone_scale,
            masks=masks,
            cache=self.cache,
            classes=self.person_classes,
            images=self.images,
            assume=self.assume,
        )

    def as_plain(self) -> dict[str, Any]:
        """The fields as built-in types, so that a checkpoint can store them."""
        paths = {"labels": str(self.labels), "groups": [str(path) for path in self.groups]}
        return {**asdict(self), **paths, "images": self.images and str(self.images)}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "LabelSource":
        images = plain.get("images")
        paths = {"labels": Path(plain["labels"]), "groups": as_paths(plain.get("groups"))}
        return cls(**{**plain, **paths, "images": Path(images) if images else None})


def as_paths(value: PathLike | Sequence[PathLike] | None, root: Path = Path()) -> tuple[Path, ...]:
    """An option that is one path, several or none."""
    several = [value] if isinstance(value, str | os.PathLike) else value or ()
    return tuple(root / Path(path).expanduser() for path in several)


def as_names(value: str | Sequence[str]) -> tuple[str, ...]:
    """An option that is a list of names, or one string of them with commas between."""
    return tuple(name.strip() for name in value.split(",") if name.strip()) if isinstance(value, str) else tuple(value)
