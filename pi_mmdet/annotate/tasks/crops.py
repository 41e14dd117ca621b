"""The two pictures of a person: the box itself, and its surroundings."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.folder import picture_name
from pi_mmdet.annotate.tasks.items import Item
from pi_mmdet.core.doubts import SOME_GO_UNLABELLED, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.formats.images import locate_images, open_image
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.progress import track

#: The surroundings reach this many times the box's longer side beyond it.
_MARGIN = 0.75
_LONGEST_SIDE = 900
#: A picture up to this size is enlarged to be judged, and compression would then show as blotches of colour.
_SMALL_SIDE = 400
#: The JPEG comment of a picture of the surroundings, which says where in it the box is.
_OUTLINE = re.compile(rb"outline((?: [01]\.\d{5}){4})")


class Cropper:
    """Writes items' pictures into a task folder, and records the people that it could not crop."""

    def __init__(self, labels: Labels, images: Path, out: Path) -> None:
        self._stated_size = {name: size for name, *size in labels.images[["name", "width", "height"]].to_numpy()}
        self._images = images
        self._out = out
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._outside: list[str] = []

    @property
    def notes(self) -> list[Note]:
        notes: list[Note] = [
            Doubt(f"Not cropped ({why}): {listing(names)}. Correct the images or --images.", SOME_GO_UNLABELLED)
            for why, names in self._problems.items()
        ]
        if self._outside:
            notes.append(Note(f"Not cropped (the box lies outside its image): {listing(self._outside)}."))
        return notes

    def draw(self, items: Sequence[Item]) -> set[str]:
        """Return the ids of the items whose pictures are now in the folder."""
        by_image = defaultdict(list)
        for item in items:
            by_image[item.image].append(item)
        drawn = set()
        paths = locate_images(by_image, self._images)
        for name, path in track(zip(by_image, paths, strict=True), "Cropping", len(by_image)):
            if (image := self._open(name, path)) is None:
                continue
            for item in by_image[name]:
                if (views := _views(image, item)) is None:
                    self._outside.append(item.place)
                    continue
                files = {self._out / picture_name(item.item, view): content for view, content in views.items()}
                write_files({path: content for path, content in files.items() if not _holds(path, content)})
                drawn.add(item.item)
        return drawn

    def _open(self, name: str, path: Path | None) -> Image.Image | None:
        if path is None:
            self._problems[f"the image is not in {self._images}"].append(name)
            return None
        try:
            image = open_image(path)
        except InputError:
            self._problems["the image cannot be read"].append(name)
            return None
        # In a resized or rotated copy, the box would show someone else. An unstated size is NaN or 0.
        width, height = self._stated_size[name]
        if width > 0 and height > 0 and max(abs(width - image.width), abs(height - image.height)) > 2:
            sizes = f"{name} is {image.width}x{image.height}, not {width:g}x{height:g}"
            self._problems["the labels give the image another size"].append(sizes)
            return None
        return image


def outline_in(context: bytes, item: Item) -> tuple[float, ...] | None:
    """The box's left, top, right and bottom as shares of the picture of its surroundings, where that is known."""
    try:
        picture = Image.open(io.BytesIO(context), formats=["JPEG"])
    except (OSError, Image.DecompressionBombError):
        return None
    if stated := _OUTLINE.fullmatch(picture.info.get("comment", b"")):
        return tuple(map(float, stated[1].split()))
    # The first release wrote no comment. Unless it shrank the picture, that still has the image's own pixels.
    if max(picture.size) >= _LONGEST_SIDE:
        return None
    left, top = (max(math.floor(edge - _margin(item)), 0) for edge in (item.x1, item.y1))
    around = left, top, left + picture.width, top + picture.height
    box = _pixel_box(item, around[2:])
    return box and _shares(box, around)


def _margin(item: Item) -> float:
    return _MARGIN * max(item.x2 - item.x1, item.y2 - item.y1)


def _shares(box: tuple[int, int, int, int], around: tuple[int, int, int, int]) -> tuple[float, ...]:
    left, top, right, bottom = around
    return tuple(
        (edge - start) / length
        for edge, start, length in zip(box, (left, top) * 2, (right - left, bottom - top) * 2, strict=True)
    )


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and not path.is_symlink() and path.read_bytes() == content


def _pixel_box(item: Item, size: tuple[int, int], margin: float = 0) -> tuple[int, int, int, int] | None:
    """The whole pixels that cover a box and a margin, cut to the image; None if there are none."""
    left, top = max(math.floor(item.x1 - margin), 0), max(math.floor(item.y1 - margin), 0)
    right, bottom = min(math.ceil(item.x2 + margin), size[0]), min(math.ceil(item.y2 + margin), size[1])
    return (left, top, right, bottom) if right > left and bottom > top else None


def _views(image: Image.Image, item: Item) -> dict[str, bytes] | None:
    """The `crop` and its `context` as JPEG, or None where the box lies outside the image."""
    box = _pixel_box(item, image.size)
    around = _pixel_box(item, image.size, _margin(item))
    if box is None or around is None:
        return None
    crop, context = image.crop(box), image.crop(around)
    crop.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    context.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    shares = _shares(box, around)
    left, top, right, bottom = (share * length for share, length in zip(shares, context.size * 2, strict=True))
    # White on black shows on any scene, and puts no colour beside the skin.
    pen = ImageDraw.Draw(context)
    # Other tools shrink the picture to fit, so a larger picture gets a thicker line.
    line = math.ceil(max(context.size) / 450)
    for colour, outside, width in (("black", 4 * line, 4 * line), ("white", 3 * line, 2 * line)):
        corners = left - outside, top - outside, right + outside - 1, bottom + outside - 1
        pen.rectangle(corners, outline=colour, width=width)
    comment = "outline" + "".join(f" {share:.5f}" for share in shares)
    return {"crop": _jpeg(crop, quality=95), "context": _jpeg(context, quality=85, comment=comment)}


def _jpeg(picture: Image.Image, quality: int, comment: str = "") -> bytes:
    quality = 100 if max(picture.size) <= _SMALL_SIDE else quality
    stream = io.BytesIO()
    # A face is only a few pixels wide, so chroma is not subsampled. The camera's metadata is not copied.
    profile = picture.info.get("icc_profile")
    picture.save(stream, "JPEG", quality=quality, subsampling=0, comment=comment.encode(), icc_profile=profile)
    return stream.getvalue()
