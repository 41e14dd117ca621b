"""A second look steadies the scores: a person is there in both, and a false positive often in one."""

import numpy as np
from PIL import Image, ImageOps

from pi_mmdet.remedies.contract import Boxes, ImageRemedy, Model
from pi_mmdet.remedies.merging import merge


class Mirror(ImageRemedy, frozen=True):
    name = "mirror"
    summary = "Runs the model on the mirrored image too, and averages the two."
    helps = ("low_score",)

    def detect(self, model: Model, image: Image.Image) -> Boxes:
        plain, mirrored = model([image, ImageOps.mirror(image)])
        corners = mirrored.corners[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [image.width, 0, image.width, 0]
        merged = merge([plain.as_run(), Boxes(corners, mirrored.scores).as_run()])
        absent = np.nanmin(merged.scores, initial=0.0)
        return Boxes.of_run(merged.scored(np.nan_to_num(merged.scores, nan=absent).mean(axis=1)))
