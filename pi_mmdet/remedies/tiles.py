"""A model that scales its input to one size sees a tile larger than it sees the whole (Akyon et al. 2022)."""

from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta
from PIL import Image

from pi_mmdet.remedies.contract import Boxes, ImageRemedy, Model
from pi_mmdet.remedies.merging import merge

#: A box this near to a cut, as a share of the tile's side, may show only a part of someone.
_MARGIN = 0.01


class Tiles(ImageRemedy, frozen=True):
    """`share` is a tile's side over the image's, so that 0.6 makes neighbours overlap by a third."""

    name = "tiles"
    summary = "Runs the model on four overlapping tiles as well as on the whole image."
    helps = ("small",)
    passes = 4.0

    share: Annotated[float, Meta(gt=0.5, lt=1)] = 0.6

    def detect(self, model: Model, image: Image.Image) -> Boxes:
        whole = np.array(image.size)
        size = np.ceil(self.share * whole).astype(int)
        starts = [np.array(start) for start in product(*((0, far) for far in whole - size))]
        runs = [model([image])[0].as_run()]
        tiles = [image.crop((x, y, x + size[0], y + size[1])) for x, y in starts]
        for start, found in zip(starts, model(tiles), strict=True):
            is_cut = (found.corners[:, :2] < _MARGIN * size) & (start > 0)
            is_cut |= (found.corners[:, 2:] > (1 - _MARGIN) * size) & (start + size < whole)
            kept = ~is_cut.any(axis=1)
            runs.append(Boxes(found.corners[kept] + np.tile(start, 2), found.scores[kept]).as_run())
        merged = merge(runs)
        return Boxes.of_run(merged.scored(np.fmax.reduce(merged.scores, axis=1)))
