"""Synthetic scenes as files, in BDD100K's layout."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.bdd100k_layout import group_table, image_folder, label_candidates
from pi_mmdet.io.atomic import replacing, write_files
from pi_mmdet.io.overwriting import refuse
from pi_mmdet.io.progress import track
from pi_mmdet.synthetic.scene import IMBALANCE, StreetScene, draw_scene

#: The image attribute that marks a frame as generated. It is inside the labels, so it goes wherever they are copied.
MARKER_ATTRIBUTE = "synthetic"
NOTICE_FILE = "SYNTHETIC.txt"
_UNDEREXPOSURE = 0.2
_NOTICE = "These street scenes are synthetic, drawn by pi_mmdet. They show no real person, and are not BDD100K.\n"


def write_dataset(
    root: str | os.PathLike[str],
    *,
    train_images: int,
    val_images: int,
    seed: int = 0,
    hard_minority: bool = False,
    train_imbalance: float = IMBALANCE,
    underexposed: float = 0.0,
) -> None:
    """Write a `train` and a `val` split under `root`. The same seed gives the same scenes, however many are asked for.

    By default the groups differ only in skin colour. With `hard_minority`, each DS person also wears a long coat in
    one of the walls' colours. No LS person has that outline, so it can only be learned from the smaller group alone.
    `train_imbalance` is the number of LS people for each DS person in the `train` split. The share `underexposed` of
    the scenes get a fifth of the light, and the attribute `exposure` says which.

    Raises:
        InputError: `root` holds files that this function did not write.
    """
    folder = Path(root)
    if min(train_images, val_images) < 1 or seed < 0:
        raise InputError("Synthetic data needs at least one image in each split, and a seed of 0 or more.")
    if folder.exists() and not (folder / NOTICE_FILE).is_file() and (folder.is_file() or any(folder.iterdir())):
        refuse(folder, "holds other data")
    write_files({folder / NOTICE_FILE: _NOTICE})
    for stream, (split, count) in enumerate({"train": train_images, "val": val_images}.items()):
        frames, rows = [], ["image,label_id,skin_tone"]
        first_id, imbalance = 0, train_imbalance if split == "train" else IMBALANCE
        for number in track(range(count), f"Drawing synthetic {split} scenes"):
            random = np.random.default_rng([seed, stream, number])
            scene = draw_scene(random, hard_minority, imbalance)
            if is_dark := random.random() < underexposed:
                scene = replace(scene, image=scene.image.point(lambda level: round(_UNDEREXPOSURE * level)))
            name = f"synthetic-{split}-{number:05d}.jpg"
            with replacing(image_folder(folder, split) / name) as scratch:
                scene.image.save(scratch, quality=90)
            frames.append(_frame(name, scene, first_id))
            if underexposed:
                frames[-1]["attributes"]["exposure"] = "underexposed" if is_dark else "normal"
            numbered = enumerate(scene.things, first_id)
            rows += [f"{name},{label_id},{thing.skin_tone}" for label_id, thing in numbered if thing.skin_tone]
            first_id += len(scene.things)
        labels_file = label_candidates(folder, split)[0]
        write_files({labels_file: json.dumps(frames), group_table(folder, split): "\n".join(rows) + "\n"})


def _frame(name: str, scene: StreetScene, first_id: int) -> dict[str, Any]:
    labels = []
    for label_id, thing in enumerate(scene.things, first_id):
        x, y, width, height = thing.box
        labels.append(
            {
                "id": label_id,
                "category": thing.category,
                "attributes": {"occluded": thing.occluded},
                # BDD100K's corners are inclusive.
                "box2d": {"x1": x, "y1": y, "x2": x + width - 1, "y2": y + height - 1},
            }
        )
    attributes = {"timeofday": "night" if scene.night else "daytime", MARKER_ATTRIBUTE: True}
    return {"name": name, "attributes": attributes, "labels": labels}
