"""An image file's header and stored pixels, and how pixels of more than 8 bits become grey levels."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits
from pi_mmdet.io.raw_file import PathLike

#: The values that are black and white.
PixelRange = tuple[float, float]

# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF")
#: Images that span no more of their type's range than this may as well be from a sensor of 14 bits or fewer.
_NARROW = 0.25


@contextmanager
def opened(path: PathLike) -> Iterator[Image.Image]:
    """The file, with only its header read so far."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            stored = Image.open(path, formats=_FORMATS)
        with stored:
            yield stored
    except Image.DecompressionBombError:
        raise InputError(f"{path} is over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels. Tile it.") from None
    except Exception as error:  # Pillow's parsers raise many kinds of error on a damaged file
        raise InputError(f"Cannot read the image {path}: {error}. Copy it again, as JPEG or PNG.") from None


def decoded(stored: Image.Image) -> Image.Image:
    """The pixels, without the metadata by which another library would rotate them again."""
    if stored.width * stored.height > limits.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    image = stored.copy()
    image.info = {}
    return image


def orientation_of(stored: Image.Image) -> int:
    # A PNG's own `getexif` would decode the whole image in search of the tag.
    orientation = Image.Image.getexif(stored).get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(2, 9) else 1


def stored_shape(path: PathLike) -> tuple[tuple[int, int], int]:
    """The width and height of the stored pixels, and their EXIF orientation: 1, or 2 to 8."""
    with opened(path) as stored:
        orientation = orientation_of(stored)
        # Pillow gives a TIFF's size after its rotation.
        return stored.size[::-1] if stored.format == "TIFF" and orientation > 4 else stored.size, orientation


def as_rgb(image: Image.Image, pixel_range: PixelRange | None) -> Image.Image:
    """Without a range, deep pixels that would be almost flat are stretched over their own, which suits only the eye."""
    if white := _white(image):
        values = np.asarray(image, np.float32)
        own = _extremes(values)
        low, high = pixel_range or ((0, white) if _fills(own, white) or own[0] == own[1] else own)
        levels = np.nan_to_num((values - low) * (255 / (high - low)))
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")


def shared_range(paths: Iterable[Path], pixel_range: object) -> PixelRange | None:
    """One range for all of these images that have more than 8 bits, so that their grey levels can be compared.

    Raises:
        InputError: if none is stated and the images do not fill their type's range, as thermal images do not.
    """
    stated = None if pixel_range is None else _parsed(pixel_range)
    low, high, whites, is_cut = np.inf, -np.inf, {}, False
    for path in paths:
        with opened(path) as stored:
            white = _white(stored)
            # Pillow keeps only the upper 8 bits of 16-bit colour, which no other range can then be applied to.
            is_colour = not white and stored.format in ("PNG", "TIFF") and ";16" in str(getattr(stored, "tile", ""))
            if not (is_colour or (white and not stated)):
                continue
            whites[white or 65535], is_cut = path, is_cut or is_colour
            if stored.mode in ("F", "I") or not _fills((low, high), 65535):
                own = _extremes(np.asarray(decoded(stored), np.float32) * (257 if is_colour else 1))
                low, high = min(low, own[0]), max(high, own[1])
    if not whites:
        return stated
    if len(whites) == 1 and _fills((low, high), max(whites)):
        return stated or (0, max(whites))
    raise InputError(
        f"Images such as {whites[min(whites)]} hold {'floating-point' if 1 in whites else '16-bit or 32-bit'} values "
        f"from {low:g} to {high:g}, and do not say which are black and white. Convert them to 8 bits as they were in "
        + ("training." if is_cut else f"training, or state the two, as in --pixel-range={low:g},{high:g}.")
    )


def _parsed(value: Any) -> PixelRange:
    with suppress(TypeError, ValueError):
        low, high = map(float, value.split(",") if isinstance(value, str) else value)
        if 0 < high - low < np.inf:
            return low, high
    raise InputError(f"--pixel-range is {value!r}. Give the value of black and a higher one for white, as in 0,4095.")


def _white(image: Image.Image) -> int:
    """White by convention, or 0 for an 8-bit image. Pillow scales a PGM from its stated maximum to 65535."""
    return {"F": 1, "I": 65535}.get(image.mode.partition(";")[0], 0)


def _extremes(values: np.ndarray) -> PixelRange:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)


def _fills(extremes: PixelRange, white: int) -> bool:
    return extremes[0] >= 0 and extremes[1] <= white and extremes[1] - extremes[0] > _NARROW * white
