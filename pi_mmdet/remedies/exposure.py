"""Most models were trained on well-lit photographs."""

from typing import Annotated

from msgspec import Meta
from PIL import Image, ImageStat

from pi_mmdet.remedies.contract import Boxes, ImageRemedy, Model


class Exposure(ImageRemedy, frozen=True):
    """An image whose mean grey level is under `dark` is multiplied, by up to `most_gain`, to bring it to `target`."""

    name = "exposure"
    summary = "Brightens dark images before the model sees them, and leaves the others alone."
    helps = ("dark",)
    passes = 0.5

    dark: Annotated[float, Meta(ge=0, le=255)] = 70.0
    target: Annotated[float, Meta(gt=0, le=255)] = 110.0
    most_gain: Annotated[float, Meta(ge=1, le=255)] = 8.0

    def detect(self, model: Model, image: Image.Image) -> Boxes:
        if (level := grey_level(image)) < self.dark:
            gain = min(self.target / max(level, 1.0), self.most_gain)
            image = image.point([min(round(gain * value), 255) for value in range(256)] * 3)
        return model([image])[0]


def grey_level(image: Image.Image) -> float:
    return ImageStat.Stat(image.convert("L")).mean[0]
