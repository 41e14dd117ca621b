"""Find BDD100K's files in a folder that has the layout of the official download, or that of the paper's authors.

The authors' `datasets` folder holds `bdd100k/images` and, beside `bdd100k`, their `annotations`. Either `datasets` or
`datasets/bdd100k` may be named as the root.
"""

import os
from pathlib import Path

from pi_mmdet.core.errors import InputError

ROOT_VARIABLE = "BDD100K_ROOT"
DEFAULT_ROOT = "data/bdd100k"
#: The file in `annotations` that the authors use for each split. The other files in `cocostyle/train` are other sets.
PAPER_FILES = {"train": "cocostyle/train/bdd100k_train_large.json", "val": "bdd100kstyle/bdd100k.json"}


def default_root() -> Path:
    """The current value of `$BDD100K_ROOT`, or else `data/bdd100k`."""
    return Path(os.environ.get(ROOT_VARIABLE) or DEFAULT_ROOT).expanduser()


def label_candidates(root: Path, split: str) -> tuple[Path, Path]:
    """The label files to try, in order: the 2018 labels, which the paper used, and then det_20."""
    labels = _download_folder(root) / "labels"
    return labels / f"bdd100k_labels_images_{split}.json", labels / "det_20" / f"det_{split}.json"


def group_table(root: Path, split: str) -> Path:
    return root / "groups" / f"{split}.csv"


def image_folder(root: Path, split: str) -> Path:
    return _download_folder(root) / "images" / "100k" / split


def find_groups(root: Path, split: str, labels: Path | None = None) -> tuple[Path, ...]:
    """The split's group table if it exists, or else the paper's `annotations` folder, unless `labels` is its file."""
    for table in (group_table(root, split), group_table(_download_folder(root), split)):
        if table.exists():
            return (table,)
    folder = _paper_folder(root)
    return (folder,) if folder and labels not in [folder / name for name in PAPER_FILES.values()] else ()


def find_labels(root: Path, split: str) -> Path:
    """BDD100K's own labels, or else the authors' file, which has the boxes of the images that they used."""
    candidates = list(label_candidates(root, split))
    if split in PAPER_FILES and (folder := _paper_folder(root)):
        candidates.append(folder / PAPER_FILES[split])
    for path in candidates:
        if path.is_file():
            return path
    if not root.is_dir():
        raise InputError(
            f"BDD100K is not in {root}: there is no such folder. Set {ROOT_VARIABLE}, or the dataset's data_root, to "
            "the folder that holds images/100k and labels."
        )
    raise InputError(
        f"{root} has no labels for the split {split!r}: neither {' nor '.join(map(str, candidates))} exists. Unpack "
        f"BDD100K's detection labels there, or point {ROOT_VARIABLE} at the folder that holds `labels`."
    )


def _download_folder(root: Path) -> Path:
    is_above = (root / "bdd100k").is_dir() and not any((root / name).exists() for name in ("images", "labels"))
    return root / "bdd100k" if is_above else root


def _paper_folder(root: Path) -> Path | None:
    for folder in (root / "annotations", root / "groups" / "annotations", _download_folder(root) / "annotations"):
        if folder.exists():
            return folder
    # A folder of this name beside the root may belong to another data set.
    beside = Path(os.path.abspath(root)).parent / "annotations"
    return beside if root.is_dir() and any((beside / name).is_file() for name in PAPER_FILES.values()) else None
