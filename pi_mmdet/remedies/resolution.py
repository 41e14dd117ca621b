"""Small people cover too few of the pixels that the network sees."""

from typing import Annotated

from msgspec import Meta
from PIL import Image

from pi_mmdet.remedies.contract import Boxes, ImageRemedy, Model


class Resolution(ImageRemedy, frozen=True):
    name = "resolution"
    summary = "Runs the model at 1.5 times its usual resolution."
    helps = ("small",)
    passes = 2.25

    zoom: Annotated[float, Meta(ge=1, le=4)] = 1.5

    def detect(self, model: Model, image: Image.Image) -> Boxes:
        return model([image], self.zoom)[0]
