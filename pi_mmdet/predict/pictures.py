"""The image files to run on, each in the orientation that its boxes were drawn in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import PIL
import xxhash
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.formats.image_orientation import Frame
from pi_mmdet.formats.images import image_files, labelled_images, open_image
from pi_mmdet.formats.pixels import PixelRange, shared_range
from pi_mmdet.io.raw_file import PathLike


@dataclass(frozen=True)
class Picture:
    """An image file, how its pixels are read, and the hash of its bytes."""

    frame: Frame
    pixel_range: PixelRange | None
    digest: str

    @property
    def key(self) -> str:
        """Differs whenever the pixels might."""
        return f"{self.digest} {self.frame.follows_tag} {self.pixel_range} {PIL.__version__}"

    def open(self) -> Image.Image:
        return open_image(self.frame.path, follow_tag=self.frame.follows_tag, pixel_range=self.pixel_range)


def labels_of_folder(images: PathLike) -> tuple[Labels, Path]:
    """Labels with no boxes that list every image in or below a folder, or one image; and the folder."""
    path = Path(images)
    if not path.exists():
        raise InputError(f"{images} does not exist. Name a folder of images, or one image.")
    names = [path.name] if path.is_file() else image_files(path)
    if not names:
        raise InputError(f"{images} holds no images. Name a folder of JPEG, PNG, BMP, WebP, AVIF or TIFF files.")
    table = pd.DataFrame({"name": names, "id": None, "width": np.nan, "height": np.nan})
    return Labels(table, pd.DataFrame(), pd.DataFrame(), pd.DataFrame()), path.parent if path.is_file() else path


def find_pictures(
    labels: Labels, folder: PathLike, ignore_exif: bool = False, pixel_range: object = None
) -> tuple[list[Picture], list[Note]]:
    """A picture for each row of `labels.images`. A missing or resized file is refused before the model starts."""
    frames, notes = labelled_images(labels, range(len(labels.images)), folder, ignore_exif)
    levels = shared_range((frame.path for frame in frames), pixel_range)
    return [Picture(frame, levels, xxhash.xxh3_128_hexdigest(frame.path.read_bytes())) for frame in frames], notes
