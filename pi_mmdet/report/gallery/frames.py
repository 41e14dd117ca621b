"""How the gallery's images are to be opened, which only the labels and the audit's options can say."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.result import Example, Result
from pi_mmdet.core.tables import Labels
from pi_mmdet.formats.image_orientation import labelled_frames
from pi_mmdet.formats.images import locate_images
from pi_mmdet.formats.pixels import shared_range, stored_shape

_Result = TypeVar("_Result", bound=Result)


def with_frames(result: _Result, labels: Labels, ignore_exif: bool, pixel_range: object) -> _Result:
    """The result with the way up that each example was labelled, and the range of its images' pixels."""
    result = replace(result, ignore_exif=ignore_exif)
    if not result.examples or result.settings.images is None:
        return result
    folder = Path(result.settings.images)
    pictured = [*result.examples, *(example for strip in result.strips for example in strip.examples)]
    shown = _readable(list({example.scene.image: None for example in pictured}), folder)
    # The gallery itself names an image whose pixels it cannot show.
    with suppress(InputError):
        result = replace(result, pixel_range=shared_range(filter(None, shown), pixel_range))
    if all(stored_shape(path)[1] == 1 for path in filter(None, shown)):
        return result
    # Any labelled image may show which way the labels go.
    names = labels.images["name"].tolist()
    paths = {row: path for row, path in enumerate(_readable(names, folder)) if path}
    frames, _ = labelled_frames(labels, list(paths), list(paths.values()), ignore_exif)
    as_stored = {names[row] for row, frame in zip(paths, frames, strict=True) if not frame.follows_tag}

    def turned(examples: tuple[Example, ...]) -> tuple[Example, ...]:
        scenes = (replace(one.scene, follows_tag=one.scene.image not in as_stored) for one in examples)
        return tuple(replace(one, scene=scene) for one, scene in zip(examples, scenes, strict=True))

    strips = tuple(replace(strip, examples=turned(strip.examples)) for strip in result.strips)
    return replace(result, examples=turned(result.examples), strips=strips)


def _readable(names: list[str], folder: Path) -> list[Path | None]:
    """Each image's file, or None where it is missing or is no image."""

    def checked(path: Path | None) -> Path | None:
        with suppress(InputError):
            return path if path and stored_shape(path) else None
        return None

    return list(map(checked, locate_images(names, folder)))
