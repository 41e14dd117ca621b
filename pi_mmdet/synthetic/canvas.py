"""Smooth drawing: PIL has no anti-aliasing, so shapes are drawn large and then shrunk."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
Point = tuple[float, float]

_OVERSAMPLING = 2


def shade(colour: Sequence[float], factor: float) -> Colour:
    red, green, blue = (min(255, round(channel * factor)) for channel in colour)
    return red, green, blue


def pick(rng: np.random.Generator, palette: Sequence[Colour]) -> Colour:
    """One of the palette's colours, a little lighter or darker."""
    return shade(palette[int(rng.integers(len(palette)))], rng.uniform(0.88, 1.12))


class Canvas:
    """A transparent picture of `size` pixels, on which (0, 0) is at `origin` and a length of 1 is `unit` pixels."""

    def __init__(self, size: tuple[float, float], unit: float = 1, origin: Point = (0, 0)) -> None:
        self._image = Image.new("RGBA", (round(size[0]) * _OVERSAMPLING, round(size[1]) * _OVERSAMPLING))
        self._draw = ImageDraw.Draw(self._image)
        self._unit = unit * _OVERSAMPLING
        self._origin = origin[0] * _OVERSAMPLING, origin[1] * _OVERSAMPLING

    def _at(self, x: float, y: float) -> Point:
        return self._origin[0] + x * self._unit, self._origin[1] + y * self._unit

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour, radius: float = 0) -> None:
        corners = (self._at(left, top), self._at(right, bottom))
        if radius:
            self._draw.rounded_rectangle(corners, int(radius * self._unit), colour)
        else:
            self._draw.rectangle(corners, colour)

    def oval(self, x: float, y: float, half_width: float, half_height: float, colour: Colour) -> None:
        self._draw.ellipse(
            (self._at(x - half_width, y - half_height), self._at(x + half_width, y + half_height)), colour
        )

    def polygon(self, points: Sequence[Point], colour: Colour) -> None:
        self._draw.polygon([self._at(*point) for point in points], colour)

    def stroke(self, points: Sequence[Point], width: float, colour: Colour) -> None:
        """A line with round ends and joints."""
        self._draw.line([self._at(*point) for point in points], colour, max(1, round(width * self._unit)))
        for x, y in points:
            self.oval(x, y, width * 0.46, width * 0.46, colour)

    def picture(self) -> Image.Image:
        return self._image.reduce(_OVERSAMPLING)

    def sprite(self) -> Image.Image:
        """The picture cropped to what was drawn, so that its size is the object's box."""
        picture = self.picture()
        return picture.crop(picture.getbbox())
