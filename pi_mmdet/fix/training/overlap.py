"""Stops a training that would see an image by which it is to be judged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.images import open_reduced
from pi_mmdet.io.progress import track
from pi_mmdet.study.planning.digests import FileDigests

_THUMBNAIL = (32, 32)
#: In levels of 255. Saving a picture again, at another size or quality, moves no pixel of its thumbnail this far.
_SAME_PICTURE = 8
#: Videos number their frames alike, so thousands of files can have one name, and it then says nothing.
_MOST_NAMESAKES = 3


def refuse_overlap(training: Iterable[Path], judged: Sequence[Path], digests: FileDigests) -> None:
    if shared := dict(_shared(list(dict.fromkeys(training)), judged, digests)):
        image, twin = next(iter(shared.items()))
        raise InputError(
            f"The config trains on {len(shared):,} of the {len(judged):,} images that would judge the remedies, so a "
            f"gain on them would prove nothing. One is {image}" + ("" if image == twin else f", as {twin}") + ". "
            "Give labels of images that the model was not trained on."
        )


def _shared(training: Sequence[Path], judged: Sequence[Path], digests: FileDigests) -> Iterator[tuple[Path, Path]]:
    """A file with the same bytes under any name, or the same picture under the same name in any format."""
    by_content = {digests.of(path): path for path in track(training, "Hashing the training images")}
    by_name = defaultdict(list)
    for path in training:
        by_name[path.stem.casefold()].append(path)
    for image in track(judged, "Checking that training sees none of the images"):
        if twin := by_content.get(digests.of(image)):
            yield image, twin
        elif 0 < len(namesakes := by_name.get(image.stem.casefold(), ())) <= _MOST_NAMESAKES:
            picture = _thumbnail(image)
            yield from ((image, each) for each in namesakes if abs(_thumbnail(each) - picture).max() < _SAME_PICTURE)


def _thumbnail(path: Path) -> Floats:
    return np.asarray(open_reduced(path, 2)[0].convert("L").resize(_THUMBNAIL), np.float64)
