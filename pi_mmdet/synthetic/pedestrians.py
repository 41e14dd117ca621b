"""Draws pedestrians. Lengths are fractions of the person's height, measured down from the top of the head."""

import math

import numpy as np
from PIL import Image

from pi_mmdet.core.vocabulary import DS, LS
from pi_mmdet.synthetic.canvas import Canvas, Colour, Point, pick, shade

SKIN = {
    LS: ((244, 210, 186), (232, 190, 160), (218, 172, 136)),
    DS: ((164, 112, 76), (126, 82, 54), (92, 60, 42)),
}
_HAIR = ((34, 28, 26), (62, 42, 30), (104, 72, 44), (168, 164, 160))
_TOPS = (
    *((196, 62, 58), (226, 160, 52), (52, 124, 182), (58, 146, 112)),
    *((232, 230, 222), (122, 82, 160), (48, 56, 78), (222, 116, 84)),
)
_TROUSERS = ((44, 62, 104), (40, 40, 46), (92, 98, 108), (150, 128, 96), (70, 100, 140))
_SHOES = ((30, 30, 32), (236, 236, 232), (84, 56, 38))
_SHOULDER, _HIP = 0.205, 0.5


def draw_pedestrian(rng: np.random.Generator, height: float, group: str, coat: Colour | None = None) -> Image.Image:
    """A person about `height` pixels tall, with the skin colour of `group`, and in a long coat if given its colour."""
    canvas = Canvas((height * 0.9, height * 1.1), unit=height, origin=(height * 0.45, height * 0.03))
    skin, top, trousers, shoes = (pick(rng, palette) for palette in (SKIN[group], _TOPS, _TROUSERS, _SHOES))
    stride, half_width = rng.uniform(0.04, 0.36), rng.uniform(0.075, 0.1)
    long_sleeves = rng.random() < 0.5 or coat is not None
    top = coat or top

    _arm(canvas, half_width * 0.9, stride + 0.08, shade(top, 0.82), shade(skin, 0.9), long_sleeves)
    _leg(canvas, -0.035, -stride * 0.7, -stride * 1.25, shade(trousers, 0.8), shoes)
    _leg(canvas, 0.035, stride, stride * 0.5, trousers, shoes)
    canvas.stroke([(0.004, 0.12), (0, 0.19)], 0.048, shade(skin, 0.88))
    canvas.box(-half_width, 0.17, half_width, _HIP + 0.03, top, radius=0.04)
    if coat is not None:
        _coat(canvas, half_width, coat)
    elif rng.random() < 0.25:
        canvas.box(-half_width - 0.065, 0.2, -half_width + 0.02, 0.41, pick(rng, _TOPS), radius=0.03)
    _arm(canvas, -half_width * 0.8, -stride - 0.08, shade(top, 0.9), skin, long_sleeves)
    _head(canvas, skin, pick(rng, _HAIR), long_hair=rng.random() < 0.4)

    sprite = canvas.sprite()
    return sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else sprite


def _reach(start: Point, angle: float, length: float) -> Point:
    return start[0] + length * math.sin(angle), start[1] + length * math.cos(angle)


def _arm(canvas: Canvas, x: float, swing: float, sleeve: Colour, skin: Colour, long_sleeve: bool) -> None:
    elbow = _reach((x, _SHOULDER), swing, 0.16)
    wrist = _reach(elbow, swing + 0.3, 0.14)
    canvas.stroke([elbow, wrist], 0.044, sleeve if long_sleeve else skin)
    canvas.stroke([(x, _SHOULDER), elbow], 0.056, sleeve)
    canvas.oval(*_reach(wrist, swing + 0.3, 0.022), 0.023, 0.028, skin)


def _leg(canvas: Canvas, x: float, thigh: float, shin: float, trousers: Colour, shoes: Colour) -> None:
    knee = _reach((x, _HIP), thigh, 0.245)
    ankle = _reach(knee, shin, 0.225)
    canvas.stroke([(x, _HIP), knee], 0.086, trousers)
    canvas.stroke([knee, ankle], 0.064, trousers)
    canvas.stroke([(ankle[0] - 0.008, ankle[1] + 0.02), (ankle[0] + 0.05, ankle[1] + 0.024)], 0.038, shoes)


def _coat(canvas: Canvas, half_width: float, colour: Colour) -> None:
    hem, flare = 0.88, 0.1
    canvas.polygon(
        [(-half_width, 0.2), (half_width, 0.2), (half_width + flare, hem), (-half_width - flare, hem)], colour
    )
    canvas.stroke([(0.02, 0.2), (0.04, hem - 0.01)], 0.008, shade(colour, 0.8))


def _head(canvas: Canvas, skin: Colour, hair: Colour, long_hair: bool) -> None:
    if long_hair:
        canvas.box(-0.066, 0.04, 0.01, 0.2, hair, radius=0.03)
    canvas.oval(-0.004, 0.058, 0.06, 0.058, hair)
    canvas.oval(0.012, 0.088, 0.048, 0.058, skin)
    canvas.oval(0.004, 0.036, 0.05, 0.024, hair)
    for x in (0.012, 0.042):
        canvas.oval(x, 0.083, 0.004, 0.005, (30, 24, 22))
