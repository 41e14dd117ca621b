"""Each condition by torchvision's or Pillow's transforms. None moves a person, so the labels still hold."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass

import PIL
import torch
import torchvision
import xxhash
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from pi_mmdet.stress.conditions import Condition


def _exposed(pixels: Tensor, factor: float) -> Tensor:
    # With a whole number, torchvision would multiply in 8 bits, and bright pixels would wrap round to dark ones.
    return transforms.adjust_brightness(pixels, float(factor))


def _compressed(pixels: Tensor, quality: float) -> Tensor:
    """By Pillow, because torchvision has deprecated its own JPEG codec."""
    stored = io.BytesIO()
    transforms.to_pil_image(pixels).save(stored, "JPEG", quality=int(quality))
    return transforms.pil_to_tensor(Image.open(stored))


def _blurred(pixels: Tensor, sigma: float) -> Tensor:
    # The kernel must fit inside the image, whose edges are mirrored. Two passes cost far less than one square kernel.
    down, across = (2 * min(math.ceil(3 * sigma), side - 1) + 1 for side in pixels.shape[1:])
    rows = transforms.gaussian_blur(pixels.float(), [across, 1], [sigma])
    return transforms.gaussian_blur(rows, [1, down], [sigma]).round().to(torch.uint8)


def _noisy(pixels: Tensor, sigma: float) -> Tensor:
    return transforms.to_dtype(transforms.gaussian_noise(pixels / 255, sigma=sigma / 255), torch.uint8, scale=True)


def _smaller(pixels: Tensor, factor: float) -> Tensor:
    """Scaled down and up again, as a detector would scale a smaller image up. Its boxes then need no rescaling."""
    size = list(pixels.shape[1:])
    return transforms.resize(transforms.resize(pixels, [max(round(side / factor), 1) for side in size]), size)


_TRANSFORMS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "darker": _exposed,
    "overexposed": _exposed,
    "blurred": _blurred,
    "noisy": _noisy,
    "compressed": _compressed,
    "smaller": _smaller,
}


@dataclass(frozen=True)
class Degradation:
    """A condition as an `Alteration` of the images that a model is run on."""

    condition: Condition
    seed: int

    @property
    def name(self) -> str:
        return self.condition.name

    @property
    def key(self) -> str:
        seed = self.seed if self.condition.kind == "noisy" else None
        return f"{self.condition.kind} {self.condition.amount} {seed} {torchvision.__version__} {PIL.__version__}"

    def apply(self, image: Image.Image, digest: str) -> Image.Image:
        """The noise is seeded by the image's content, so it is the same in any order, batch or resumed run."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(xxhash.xxh3_64_intdigest(f"{self.seed} {digest}".encode()))
            pixels = _TRANSFORMS[self.condition.kind](transforms.pil_to_tensor(image), self.condition.amount)
        return transforms.to_pil_image(pixels)
