"""From a label file and its images to a task folder."""

import hashlib
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pi_mmdet.annotate.choices import DEFAULT_SCHEME
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.crops import Cropper
from pi_mmdet.annotate.tasks.folder import TASKS_NAME, TaskSet, read_tasks
from pi_mmdet.annotate.tasks.items import CIRCUMSTANCES, Item
from pi_mmdet.annotate.tasks.scheme import Scheme, load_scheme
from pi_mmdet.annotate.votes.readers.store import STORE_NAME, read_store
from pi_mmdet.core.doubts import settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.vocabulary import MIN_LABELLING_AREA, PERSON_CLASSES
from pi_mmdet.formats import load_labels
from pi_mmdet.grouping.left_out import left_out_notes
from pi_mmdet.io.atomic import write_files


def item_id(image: str, corners: Sequence[float]) -> str:
    """An id that depends only on the image's name and the box, so it survives renumbering and format changes.

    The letter in front keeps a spreadsheet from taking it for a number.
    """
    name = re.sub(r"\.(jpe?g|png|bmp|tiff?|webp)\Z", "", image.replace("\\", "/"), flags=re.IGNORECASE)
    key = "\n".join([name, *(str(round(corner)) for corner in corners)])
    return "p" + hashlib.sha256(key.encode(errors="replace")).hexdigest()[:15]


def prepare_tasks(
    labels: Path,
    images: Path,
    out: Path,
    *,
    min_area: float = MIN_LABELLING_AREA,
    classes: Sequence[str] = PERSON_CLASSES,
    sample: int | None = None,
    seed: int = 0,
    scheme: str | Path | None = None,
    assume: Sequence[str] = (),
) -> tuple[TaskSet, list[Note]]:
    """Crop the people of at least `min_area` pixels, or a `sample` of them, into the task folder `out`.

    An item already in the folder stays for as long as its box is in the labels, and counts towards the sample.

    Returns:
        The task set, and notes that name the people who were left out.
    """
    if not min_area >= 0 or (sample is not None and sample < 1):
        raise InputError("--min-area cannot be negative, and --sample must be at least 1.")
    if not images.is_dir():
        raise InputError(f"--images must be the folder of images, and {images} is not a folder.")
    earlier = read_tasks(out) if (out / TASKS_NAME).exists() else None
    chosen_scheme = _scheme(scheme, earlier, out)
    truth = load_labels(labels, classes=classes, images=images, assume=assume)
    left_out = left_out_notes(truth, tuple(classes), None)
    known = {item.item: item for item in earlier.items + earlier.retired} if earlier else {}
    people, notes = _people(truth, classes, labels.stem)
    notes += left_out
    if known and not known.keys() & people.keys():
        raise InputError(f"{out} holds the tasks of other labels: none of its boxes is in {labels}. Use another --out.")

    kept = [item for item in people.values() if item.item in known]
    large = [item for item in people.values() if item.item not in known and _area(item) >= min_area]
    if small := len(people) - len(kept) - len(large):
        notes.append(Note(f"{small:,} of {len(people):,} people are under {min_area:,.0f} px, and are left out."))
    if not kept and not large:
        raise InputError(
            f"{labels} has no {' or '.join(classes)} of {min_area:,.0f} px or more. Lower --min-area, or set --classes."
        )
    # Each person's random rank depends only on the seed and their id, so a larger sample contains the smaller one.
    large.sort(key=lambda item: hashlib.sha256(f"{seed} {item.item}".encode()).digest())
    cropper = Cropper(truth, images, out)
    drawn = cropper.draw(kept)
    wanted = len(large) if sample is None else sample - len(kept)
    while wanted > 0 and large:
        batch, large = large[:wanted], large[wanted:]
        added = cropper.draw(batch)
        drawn |= added
        wanted -= len(added)
    if not drawn:
        found = " ".join(note.text for note in cropper.notes)
        raise InputError(f"Nobody in {labels} could be cropped. {found}")

    notes += settle(cropper.notes, truth.assumed)
    retired = [item for item in known.values() if item.item not in people]
    items = [item for item in people.values() if item.item in drawn or item.item in known]
    notes += _change_notes(items, len(kept), retired, sample, not_sampled=len(large))
    tasks = TaskSet(chosen_scheme, tuple(items), tuple(retired), truth.is_synthetic)
    write_files({out / TASKS_NAME: tasks.to_json()})
    return tasks, [*truth.notes, *notes]


def _scheme(source: str | Path | None, earlier: TaskSet | None, out: Path) -> Scheme:
    if source is None:
        return earlier.scheme if earlier else load_scheme(DEFAULT_SCHEME)
    scheme = load_scheme(source)
    if earlier and (out / STORE_NAME).exists() and read_store(out / STORE_NAME).votes:
        old = earlier.scheme
        if scheme.attribute != old.attribute or not old.group_of.items() <= scheme.group_of.items():
            raise InputError(
                f"{out} has votes under the scheme {old.name}, and {source} would change what its votes mean. "
                "Use another --out."
            )
    return scheme


def _area(item: Item) -> float:
    # Round, so that floating-point error cannot push a box of exactly the minimum area below it.
    return round((item.x2 - item.x1) * (item.y2 - item.y1), 6)


def _people(labels: Labels, classes: Sequence[str], subset: str) -> tuple[dict[str, Item], list[Note]]:
    """Everyone who could be labelled, by id, in the file's order."""
    person = labels.is_person(classes)
    single = person & ~(labels.boxes["crowd"] | labels.boxes["ignore"]).to_numpy()
    boxes = labels.boxes[single]
    names = labels.images["name"].to_numpy()[boxes["image"].to_numpy()]
    circumstances = {
        name: labels.attribute(name)[single].map(str, na_action="ignore").astype(object).fillna("").tolist()
        for name in CIRCUMSTANCES
        if name in labels.attribute_names
    }
    people: dict[str, Item] = {}
    empty, repeated = [], []
    for row, (name, (x, y, w, h)) in enumerate(zip(names, boxes[BOX_COLUMNS].to_numpy().tolist(), strict=True)):
        if not (w > 0 and h > 0 and math.isfinite(x + y + w + h)):
            empty.append(f"{name} at ({x:g}, {y:g})")
            continue
        corners = x, y, round(x + w, 10), round(y + h, 10)
        known = {attribute: values[row] for attribute, values in circumstances.items()}
        item = Item(item_id(name, corners), name, *corners, subset, **known)
        if people.setdefault(item.item, item) is not item:
            repeated.append(item.place)
    notes = [
        Note(f"Left out ({reason}): {listing(found)}.")
        for reason, found in (("the box is empty", empty), ("the box repeats another", repeated))
        if found
    ]
    if regions := np.count_nonzero(person & ~single):
        notes.append(Note(f"{regions:,} crowds and ignored boxes are left out."))
    return people, notes


def _change_notes(
    items: list[Item], kept: int, retired: list[Item], sample: int | None, not_sampled: int
) -> list[Note]:
    notes = []
    if kept:
        notes.append(Note(f"{kept:,} earlier items stay, with their votes, and {len(items) - kept:,} are new."))
    if not_sampled:
        notes.append(Note(f"{not_sampled:,} more people are large enough, and are not in the sample."))
    if sample is not None and len(items) < sample:
        notes.append(Note(f"A sample of {sample:,} was asked for, and there are only {len(items):,}."))
    if retired:
        where = listing([item.place for item in retired])
        notes.append(Note(f"These items are retired, because their boxes moved or were removed: {where}."))
    return notes
