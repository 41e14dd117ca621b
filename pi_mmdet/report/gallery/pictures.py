"""The paper's Figure 5: each of an audit's examples as a small picture of the person and their surroundings."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PIL import Image, ImageDraw

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import outcome_of
from pi_mmdet.core.names import Names
from pi_mmdet.core.result import Box, Example, Result, Scene, Strip
from pi_mmdet.core.threads import thread_pool
from pi_mmdet.formats.images import locate_images, open_reduced
from pi_mmdet.formats.pixels import PixelRange
from pi_mmdet.render.numbers import rounded_down
from pi_mmdet.render.palette import GRADE_COLOURS, INK, group_styles
from pi_mmdet.render.templating import data_address
from pi_mmdet.report.drawing import GRADE_DASHES, GRADE_SIGNS, draw_scene, group_tag, text_label
from pi_mmdet.report.words.terms import ERROR_WORDS, GRADE_WORDS, OUTCOME_WORDS

TILE = 400
#: The side of a picture in a strip, of which a page may have a hundred.
SMALL_TILE = 240
#: How many times the person's longer side a picture shows.
_CONTEXT = 1.6
_SMALLEST_VIEW = 96
_SHEET_COLUMNS, _SHEET_PICTURES, _SHEET_MARGIN = 4, 12, 8


@dataclass(frozen=True)
class Picture:
    example: Example
    image: Image.Image
    group: str

    @property
    def address(self) -> str:
        content = io.BytesIO()
        self.image.save(content, "JPEG", quality=80)
        return data_address(content.getvalue(), "image/jpeg")

    @property
    def title(self) -> str:
        return f"{OUTCOME_WORDS[outcome_of(self.example.kind)]}: {self.group}"

    @property
    def nearest(self) -> str:
        iou, score = self.example.iou, self.example.score
        if iou is None or score is None:
            return "No detection overlaps"
        which = "Low score" if self.example.kind == "low_score" else "Nearest"
        return f"{which}: IoU {rounded_down(iou)}, score {rounded_down(score)}"

    @property
    def box(self) -> str:
        """Which labelled box this is, so that it can be found in the ground truth and in people.csv."""
        x, y, w, h = (f"{round(value, 1):g}" for value in self.example.box)
        return f"{f'Label {self.example.label_id}' if self.example.label_id else 'Box'} at x {x}, y {y}, {w} × {h} px"


@dataclass(frozen=True)
class PictureGallery:
    """`groups` are the names on the boxes. `problems` says why each image that is left out could not be shown."""

    pictures: Sequence[Picture]
    groups: Sequence[str]
    problems: Sequence[str]
    synthetic: bool
    strips: Sequence[tuple[Strip, Sequence[Picture]]] = ()

    def strips_of(self, *kinds: str) -> list[tuple[Strip, Sequence[Picture]]]:
        return [(strip, pictures) for strip, pictures in self.strips if strip.kind in kinds]

    def grade_key(self) -> list[tuple[str, str, tuple[int, int]]]:
        """Each grade's meaning, colour and dashes."""
        return [
            (f"{GRADE_SIGNS[grade]} {words}", GRADE_COLOURS[grade], GRADE_DASHES[grade])
            for grade, words in GRADE_WORDS.items()
        ]

    def group_key(self) -> list[tuple[str, str, str]]:
        """Each group's name, tag and colour."""
        styles = group_styles(self.groups)
        return [(group, group_tag(group, self.groups), styles[group].colour) for group in self.groups]


def build_gallery(result: Result) -> PictureGallery | None:
    """None where the audit had no images, or was asked to leave pictures out."""
    # Every run's failures come before any run's successes.
    examples = sorted(result.examples[: result.settings.gallery], key=lambda one: list(ERROR_WORDS).index(one.kind))
    if not examples or result.settings.images is None:
        return None
    folder, synthetic = Path(result.settings.images), result.settings.synthetic
    names = result.names
    groups = [names.group(group, short=True) for group in result.groups]
    by_image: dict[str, list[Example]] = {}
    strips = result.strips if result.settings.listed else ()
    for example in dict.fromkeys([*examples, *(example for strip in strips for example in strip.examples)]):
        by_image.setdefault(example.scene.image, []).append(example)
    try:
        paths = locate_images(list(by_image), folder)
    except InputError as error:
        return PictureGallery((), groups, [str(error)], synthetic)
    # Pillow decodes and resizes without holding the GIL.
    with thread_pool(4) as pool:
        outcomes = list(pool.map(partial(_views, pixel_range=result.pixel_range), paths, by_image.values()))
    views = {example: view for found, _ in outcomes for example, view in found.items()}
    pictures = [_picture(example, *views[example], groups, names) for example in examples if example in views]

    def small(example: Example) -> Picture:
        picture = _picture(example, *views[example], groups, names, weight=2.6)
        return replace(picture, image=picture.image.resize((SMALL_TILE, SMALL_TILE), Image.Resampling.BILINEAR))

    whole = [(one, list(map(small, one.examples))) for one in strips if all(each in views for each in one.examples)]
    return PictureGallery(pictures, groups, [problem for _, problem in outcomes if problem], synthetic, whole)


def contact_sheet(gallery: PictureGallery) -> Image.Image:
    """The first twelve pictures as one."""
    pictures = gallery.pictures[:_SHEET_PICTURES]
    columns, pitch = min(_SHEET_COLUMNS, len(pictures)), TILE + _SHEET_MARGIN
    size = (columns * pitch - _SHEET_MARGIN, math.ceil(len(pictures) / columns) * pitch - _SHEET_MARGIN)
    sheet = Image.new("RGB", size, "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture.image, (index % columns * pitch, index // columns * pitch))
    if gallery.synthetic:
        sheet.paste(text_label("Synthetic", INK, 22))
    return sheet


@dataclass(frozen=True)
class Window:
    """The square of an image that a picture shows."""

    left: float
    top: float
    side: float

    @classmethod
    def around(cls, box: Box, size: tuple[float, float]) -> "Window":
        x, y, w, h = box
        side = min(max(_CONTEXT * max(w, h), _SMALLEST_VIEW), max(min(size), 1.1 * max(w, h)), max(size))

        def start(centre: float, length: float) -> float:
            return min(max(centre - side / 2, 0), length - side) if side <= length else (length - side) / 2

        return cls(start(x + w / 2, size[0]), start(y + h / 2, size[1]), side)

    def inside(self, box: Box) -> Box:
        x, y, w, h = box
        zoom = TILE / self.side
        return (x - self.left) * zoom, (y - self.top) * zoom, w * zoom, h * zoom

    def cut(self, image: Image.Image, factor: float) -> Image.Image:
        """The window's part of an image that was decoded `factor` times smaller."""
        left, top = max(self.left, 0), max(self.top, 0)
        right, bottom = (
            min(self.left + self.side, image.width * factor),
            min(self.top + self.side, image.height * factor),
        )
        x, y, w, h = (round(value) for value in self.inside((left, top, right - left, bottom - top)))
        tile = Image.new("RGB", (TILE, TILE), INK)
        source = (left / factor, top / factor, right / factor, bottom / factor)
        part = image.resize((max(w, 1), max(h, 1)), Image.Resampling.BILINEAR, source)
        tile.paste(part, (x, y))
        return tile


def _views(
    path: Path | None, examples: list[Example], pixel_range: PixelRange | None
) -> tuple[dict[Example, tuple[Image.Image, Window]], str]:
    """Each example's part of one image, or why there is none."""
    if path is None:
        return {}, f"{examples[0].scene.image} is not in the folder of images."
    try:
        # No picture is narrower than its person, so a large person loses nothing to a smaller decode.
        smallest = min(max(example.box[2:]) for example in examples)
        most, follows_tag = int(min(8, max(1, 1.1 * smallest / TILE))), examples[0].scene.follows_tag
        image, factor = open_reduced(path, most, follow_tag=follows_tag, pixel_range=pixel_range)
    except InputError as error:
        return {}, str(error)
    size = (image.width * factor, image.height * factor)
    windows = {example: Window.around(example.box, size) for example in examples}
    return {example: (window.cut(image, factor), window) for example, window in windows.items()}, ""


def _picture(
    example: Example, tile: Image.Image, window: Window, groups: Sequence[str], names: Names, weight: float = 1.8
) -> Picture:
    scene = Scene(
        example.scene.image,
        tuple(
            (window.inside(box), names.group(group, short=True) if groups and group is not None else None)
            for box, group in example.scene.people
        ),
        tuple((window.inside(box), score, grade) for box, score, grade in example.scene.detections),
    )
    drawn = draw_scene(tile, scene, groups, weight=weight)
    _point_at(drawn, window.inside(example.box))
    return Picture(example, drawn, names.group(example.group))


def _point_at(image: Image.Image, box: Box) -> None:
    """An arrow on each side of the person that the picture is about."""
    x, y, w, h = box
    middle, draw = y + h / 2, ImageDraw.Draw(image)
    for tip, back in ((x - 4, x - 24), (x + w + 4, x + w + 24)):
        if 0 <= tip <= TILE and 0 <= middle <= TILE:
            draw.polygon([(tip, middle), (back, middle - 12), (back, middle + 12)], "white", "black", width=2)
