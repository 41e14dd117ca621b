"""Find BDD100K's files in a folder that has the layout of the official download."""

import os
from pathlib import Path

from pi_mmdet.core.errors import InputError

ROOT_VARIABLE = "BDD100K_ROOT"
DEFAULT_ROOT = "data/bdd100k"


def default_root() -> Path:
    """The current value of `$BDD100K_ROOT`, or else `data/bdd100k`."""
    return Path(os.environ.get(ROOT_VARIABLE) or DEFAULT_ROOT).expanduser()


def label_candidates(root: Path, split: str) -> tuple[Path, Path]:
    """The label files to try, in order: the 2018 labels, which the paper used, and then det_20."""
    return root / "labels" / f"bdd100k_labels_images_{split}.json", root / "labels" / "det_20" / f"det_{split}.json"


def group_table(root: Path, split: str) -> Path:
    return root / "groups" / f"{split}.csv"


def image_folder(root: Path, split: str) -> Path:
    return root / "images" / "100k" / split


def find_groups(root: Path, split: str) -> tuple[Path, ...]:
    """The split's group table if it exists, or else the paper's `annotations` folder if that does."""
    candidates = (group_table(root, split), root / "annotations", root / "groups" / "annotations")
    return next(((path,) for path in candidates if path.exists()), ())


def find_labels(root: Path, split: str) -> Path:
    candidates = label_candidates(root, split)
    for path in candidates:
        if path.is_file():
            return path
    if not root.is_dir():
        raise InputError(
            f"BDD100K is not in {root}: there is no such folder. Set {ROOT_VARIABLE}, or the dataset's data_root, to "
            "the folder that holds images/100k and labels."
        )
    raise InputError(
        f"{root} has no labels for the split {split!r}: neither {candidates[0]} nor {candidates[1]} exists. Unpack "
        f"BDD100K's detection labels there, or point {ROOT_VARIABLE} at the folder that holds `labels`."
    )
