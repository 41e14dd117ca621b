"""The street behind the people, the things that stand in front of them, and the light."""

import numpy as np
from PIL import Image, ImageChops

from pi_mmdet.synthetic.canvas import Canvas, Colour, pick, shade

WIDTH, HEIGHT = 640, 360
#: The row at which the buildings meet the pavement.
WALL_FOOT = 215

WALLS = ((186, 128, 104), (206, 188, 160), (150, 160, 172), (172, 104, 88), (196, 200, 192), (134, 146, 134))
_PAINT = ((188, 54, 50), (226, 228, 230), (54, 84, 140), (60, 64, 70), (232, 188, 56), (96, 134, 128))
_LEAVES = ((74, 128, 76), (96, 146, 78), (62, 110, 80))
_GLASS, _LIT_GLASS, _METAL = (88, 112, 134), (255, 232, 150), (62, 68, 74)
_NIGHT_FILTER = (100, 106, 140)


def draw_street(rng: np.random.Generator, night: bool) -> Image.Image:
    """An empty street in full light; `darken` turns it into night after everything has been drawn."""
    canvas = Canvas((WIDTH, HEIGHT))
    canvas.box(0, 0, WIDTH, WALL_FOOT, (58, 70, 116) if night else pick(rng, ((160, 200, 232), (204, 214, 224))))
    left = -rng.uniform(0, 60)
    while left < WIDTH:
        right = left + rng.uniform(90, 190)
        _building(canvas, rng, left, right, night)
        left = right + (rng.uniform(8, 40) if rng.random() < 0.3 else 0)

    kerb = rng.uniform(262, 285)
    pavement = pick(rng, ((182, 178, 170),))
    canvas.box(0, WALL_FOOT, WIDTH, kerb, pavement)
    canvas.box(0, kerb, WIDTH, HEIGHT, pick(rng, ((108, 110, 116),)))
    canvas.box(0, kerb, WIDTH, kerb + 5, shade(pavement, 0.8))
    crossing = rng.uniform(-100, WIDTH)
    for x in crossing + 46 * np.arange(6):
        near = x + (x - WIDTH / 2) * 0.3
        canvas.polygon([(x, kerb + 12), (x + 24, kerb + 12), (near + 31, HEIGHT), (near, HEIGHT)], (214, 214, 208))

    # Upright things of a person's size, so that not everything upright is a person.
    for x in rng.uniform(0, WIDTH, rng.integers(1, 4)):
        (_tree if rng.random() < 0.55 else _lamp)(canvas, rng, x)
    return canvas.picture().convert("RGB")


def darken(image: Image.Image) -> Image.Image:
    return ImageChops.multiply(image, Image.new("RGB", image.size, _NIGHT_FILTER))


def draw_car(rng: np.random.Generator, height: float) -> Image.Image:
    canvas = Canvas((height * 2.7, height * 1.05), unit=height)
    paint = pick(rng, _PAINT)
    canvas.polygon([(0.35, 0.42), (0.7, 0), (1.6, 0), (2.05, 0.42)], paint)
    canvas.polygon([(0.52, 0.38), (0.77, 0.07), (1.12, 0.07), (1.12, 0.38)], _GLASS)
    canvas.polygon([(1.2, 0.38), (1.2, 0.07), (1.55, 0.07), (1.87, 0.38)], _GLASS)
    canvas.box(0, 0.4, 2.6, 0.84, paint, radius=0.14)
    canvas.oval(2.51, 0.54, 0.06, 0.05, _LIT_GLASS)
    for x in (0.55, 2.02):
        canvas.oval(x, 0.8, 0.21, 0.21, (28, 28, 30))
        canvas.oval(x, 0.8, 0.1, 0.1, (176, 180, 184))
    sprite = canvas.sprite()
    return sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else sprite


def draw_planter(rng: np.random.Generator, height: float) -> Image.Image:
    canvas = Canvas((height * 1.1, height * 1.05), unit=height)
    for x, y in ((0.28, 0.4), (0.76, 0.4), (0.52, 0.26)):
        canvas.oval(x, y, 0.26, 0.26, pick(rng, _LEAVES))
    pot = pick(rng, WALLS)
    canvas.polygon([(0.1, 0.55), (0.94, 0.55), (0.84, 1), (0.2, 1)], shade(pot, 0.75))
    canvas.box(0.06, 0.52, 0.98, 0.6, shade(pot, 0.9))
    return canvas.sprite()


def _building(canvas: Canvas, rng: np.random.Generator, left: float, right: float, night: bool) -> None:
    wall, roof = pick(rng, WALLS), rng.uniform(-30, 80)
    canvas.box(left, roof, right, WALL_FOOT, wall)
    canvas.box(left, roof, right, roof + 5, shade(wall, 0.75))
    columns = np.linspace(left, right, int((right - left) // 34) + 2)[1:-1]
    for top in np.arange(roof + 16, WALL_FOOT - 105, 38):
        for x in columns:
            glass: Colour = _LIT_GLASS if night and rng.random() < 0.45 else _GLASS
            canvas.box(x - 8, top, x + 8, top + 22, glass)
    door = rng.uniform(left + 8, left + 22)
    canvas.box(door, WALL_FOOT - 62, door + 26, WALL_FOOT, shade(pick(rng, _PAINT), 0.7))
    canvas.box(door + 34, WALL_FOOT - 60, right - 8, WALL_FOOT - 16, _LIT_GLASS if night else shade(_GLASS, 1.35))
    canvas.box(left + 4, WALL_FOOT - 76, right - 4, WALL_FOOT - 66, pick(rng, _PAINT))


def _tree(canvas: Canvas, rng: np.random.Generator, x: float) -> None:
    crown = rng.uniform(85, 125)
    canvas.stroke([(x, WALL_FOOT + 8), (x, crown)], 8, (96, 72, 54))
    for across, down in rng.uniform(-22, 22, (5, 2)):
        canvas.oval(x + across, crown + down, 26, 24, pick(rng, _LEAVES))


def _lamp(canvas: Canvas, rng: np.random.Generator, x: float) -> None:
    top = rng.uniform(60, 110)
    canvas.stroke([(x, WALL_FOOT + 10), (x, top)], 4, _METAL)
    canvas.oval(x, top, 8, 10, (252, 246, 214))
