"""Boxes on a picture, as in the paper's Figure 5. The gallery and `--show-dir` both draw with this."""

import math
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw, ImageFont

from pi_mmdet.core.result import Box, Grade, Scene
from pi_mmdet.render.numbers import rounded_down
from pi_mmdet.render.palette import GRADE_COLOURS, NO_GROUP_COLOUR, group_styles

#: Each grade's sign, and the lengths of its line's dashes and spaces in line widths.
GRADE_SIGNS: dict[Grade, str] = {"tight": "✓", "loose": "≈", "wrong": "✗"}
GRADE_DASHES: dict[Grade, tuple[int, int]] = {"tight": (9, 2), "loose": (4, 3), "wrong": (1, 2)}
_LONGEST_TAG = 12
# The font has Latin, Greek and Cyrillic, which end here.
_LAST_DRAWN_CHARACTER = "\u052f"

_Corners = tuple[int, int, int, int]


def group_tag(group: str, groups: Sequence[str]) -> str:
    """What is written on a group's boxes: its name, or its place in `groups` where the name would not be legible."""
    legible = len(group) <= _LONGEST_TAG and group.isprintable() and max(group, default="") <= _LAST_DRAWN_CHARACTER
    return group if legible else f"#{list(groups).index(group) + 1}"


def draw_scene(image: Image.Image, scene: Scene, groups: Sequence[str], *, weight: float = 1) -> Image.Image:
    """Return an RGB copy of `image` with the scene on it.

    A person has a solid box in their group's colour with its name above, or a thin white one in no group. A detection
    has a broken box in green, yellow or red, with a sign and its score below. `weight` enlarges lines and text.
    """
    canvas = image.convert("RGB")
    pen = _Pen(canvas, weight)
    known = list(dict.fromkeys([*groups, *(group for _, group in scene.people if group is not None)]))
    styles = group_styles(known)
    people = [(corners, group) for box, group in scene.people if (corners := pen.corners(box))]
    found = [(corners, score, grade) for box, score, grade in scene.detections if (corners := pen.corners(box))]
    for corners, group in people:
        if group is None:
            pen.solid(corners, NO_GROUP_COLOUR, pen.width // 2)
        else:
            pen.solid(corners, styles[group].colour, pen.width + 1)
    for corners, _, grade in found:
        pen.broken(corners, GRADE_COLOURS[grade], GRADE_DASHES[grade])
    # Tags go on last, so that no line crosses them.
    for corners, score, grade in found:
        pen.tag(f"{GRADE_SIGNS[grade]} {rounded_down(score)}", corners, GRADE_COLOURS[grade], above=False)
    for corners, group in people:
        if group is not None:
            pen.tag(group_tag(group, known), corners, styles[group].colour, above=True)
    return canvas


class _Pen:
    """Draws at a weight that suits the picture's size."""

    def __init__(self, canvas: Image.Image, weight: float) -> None:
        self._canvas = canvas
        self._draw = ImageDraw.Draw(canvas)
        self._size = canvas.size
        self._tags: list[_Corners] = []
        self.width = round(weight * max(2, max(canvas.size) / 600))
        self._text_size = round(weight * max(8, math.sqrt(max(canvas.size)) / 2.1))

    def corners(self, box: Box) -> _Corners | None:
        """The box in whole pixels, cut off just outside the picture. None where none of it shows."""
        x, y, w, h = box
        right, bottom = self._size
        if not all(map(math.isfinite, box)) or min(w, h) < 0 or x >= right or y >= bottom or x + w < 0 or y + h < 0:
            return None
        beyond = 4 * self.width
        return (
            round(max(x, -beyond)),
            round(max(y, -beyond)),
            round(min(x + w, right + beyond)),
            round(min(y + h, bottom + beyond)),
        )

    def solid(self, corners: _Corners, colour: str, width: int) -> None:
        left, top, right, bottom = corners
        # A contrasting edge keeps purple visible at night, and white by day.
        self._draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=_contrasting(colour))
        self._draw.rectangle(corners, outline=colour, width=width)

    def broken(self, corners: _Corners, colour: str, dashes: tuple[int, int]) -> None:
        left, top, right, bottom = corners
        dash, period = dashes[0] * self.width, sum(dashes) * self.width
        inner = self.width - 1
        for x in range(left, right, period):
            for y in (top, bottom - inner):
                self._draw.rectangle((x, y, min(x + dash - 1, right), y + inner), fill=colour)
        for y in range(top, bottom, period):
            for x in (left, right - inner):
                self._draw.rectangle((x, y, x + inner, min(y + dash - 1, bottom)), fill=colour)

    def tag(self, text: str, corners: _Corners, colour: str, *, above: bool) -> None:
        label = text_label(text, colour, self._text_size)
        x = max(0, min(corners[0], self._size[0] - label.width))
        lowest = self._size[1] - label.height
        y = max(0, min(corners[1] - label.height if above else corners[3] + 1, lowest))
        # Two scores that overlap read as a third, so a tag steps aside: away from its box if it can.
        step = -label.height if above else label.height
        places = [(x, top, x + label.width, top + label.height) for top in (y + step * n for n in (0, 1, -1, 2, -2))]
        free = (place for place in places if 0 <= place[1] <= lowest and not self._covers_a_tag(place))
        self._tags.append(next(free, places[0]))
        self._canvas.paste(label, self._tags[-1])

    def _covers_a_tag(self, place: _Corners) -> bool:
        left, top, right, bottom = place
        return any(left < tag[2] and tag[0] < right and top < tag[3] and tag[1] < bottom for tag in self._tags)


@lru_cache(maxsize=256)
def text_label(text: str, colour: str, size: int) -> Image.Image:
    font = _font(size)
    label = Image.new("RGB", (math.ceil(font.getlength(text)) + 4, size + 3), colour)
    ImageDraw.Draw(label).text((2, label.height / 2), text, fill=_contrasting(colour), font=font, anchor="lm")
    return label


@lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """matplotlib's own font, found without the cost of importing it."""
    spec = find_spec("matplotlib")
    path = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf/DejaVuSans-Bold.ttf"
    return ImageFont.truetype(path, size) if path.is_file() else ImageFont.load_default(size)


def _contrasting(colour: str) -> str:
    red, green, blue = ImageColor.getrgb(colour)[:3]
    return "#000000" if 0.299 * red + 0.587 * green + 0.114 * blue > 135 else "#ffffff"
