"""Convert between box formats, and compute the IoU of boxes in the same image."""

import numpy as np
from numpy.typing import NDArray

#: Pixel coordinates past this are corrupt, and their products would overflow.
MAX_COORDINATE = 1e9


Boxes = NDArray[np.float64]
Rows = NDArray[np.int64]

XYWH = "xywh"
XYXY = "xyxy"
#: BDD100K's corners are both inside the box, so its width is `x2 - x1 + 1`.
XYXY_INCLUSIVE = "xyxy-inclusive"
CXCYWH = "cxcywh"
BOX_FORMATS = {
    XYWH: "a corner, width and height",
    XYXY: "two corners",
    XYXY_INCLUSIVE: "two inclusive corners",
    CXCYWH: "a centre, width and height",
}


def to_xywh(numbers: Boxes, box_format: str, scale: Boxes | None = None) -> Boxes:
    """Boxes in COCO's convention. `scale`, of shape (2,) or (n, 2), multiplies x and y first."""
    boxes = numbers.copy() if scale is None else numbers * np.tile(scale, 2)
    if box_format == CXCYWH:
        boxes[:, :2] -= boxes[:, 2:] / 2
    elif box_format != XYWH:
        boxes[:, 2:] -= boxes[:, :2]
        boxes[:, 2:] += box_format == XYXY_INCLUSIVE
    return boxes


def enclosing_boxes(boxes: Boxes, degrees: NDArray[np.float64]) -> Boxes:
    """The upright `xywh` box around each one after it is rotated about its centre. An angle of NaN is no rotation."""
    angles = np.radians(np.nan_to_num(degrees))[:, None]
    sizes = boxes[:, 2:]
    # Rounding makes right angles exact.
    enclosing = sizes * np.abs(np.cos(angles)).round(15) + sizes[:, ::-1] * np.abs(np.sin(angles)).round(15)
    return np.hstack([boxes[:, :2] + (sizes - enclosing) / 2, enclosing])


def clipped(boxes: Boxes, sizes: Boxes) -> Boxes:
    """The part of each `xywh` box that is inside an image of its row's size. A size of NaN leaves a box whole."""
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    is_cut = ((starts < 0) | (ends > sizes)).any(axis=1) & np.isfinite(sizes).all(axis=1)
    starts, ends = starts.clip(0, sizes), ends.clip(0, sizes)
    return np.where(is_cut.reshape(-1, 1), np.hstack([starts, ends - starts]), boxes)


def unusable(boxes: Boxes) -> NDArray[np.bool_]:
    """Which boxes are not four finite numbers within the coordinate limit."""
    if boxes.min(initial=0) > -MAX_COORDINATE and boxes.max(initial=0) < MAX_COORDINATE:
        return np.zeros(len(boxes), bool)
    return ~np.all(np.abs(boxes) < MAX_COORDINATE, axis=1)


def repeated_rows(rows: Rows, image: Rows, *numbers: NDArray[np.float64]) -> Rows:
    """The `rows` that repeat the image and numbers of an earlier row. Each of `numbers` is a column."""
    # Equal rows have equal keys, so one fast sort leaves few rows, and usually none, to compare in full.
    keys = (image + np.pi * numbers[0] + np.e * numbers[1])[rows]
    ordered = np.sort(keys)
    suspects = rows[np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])]
    _, first = np.unique(np.column_stack([each[suspects] for each in (image, *numbers)]), axis=0, return_index=True)
    return np.delete(suspects, first)


def same_image_pairs(left_images: Rows, right_images: Rows) -> tuple[Rows, Rows]:
    """The positions of every pair of a left item and a right item that share an image."""
    order = np.argsort(right_images, kind="stable")
    starts = np.searchsorted(right_images[order], left_images, side="left")
    counts = np.searchsorted(right_images[order], left_images, side="right") - starts
    left = np.repeat(np.arange(len(left_images)), counts)
    return left, order[np.arange(len(left)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)]


def paired_intersection(left: Boxes, right: Boxes) -> NDArray[np.float64]:
    """The area that each `xywh` box shares with the one in the same row."""

    # One axis at a time, since numpy is several times slower on rows of two.
    def shared(axis: int) -> NDArray[np.float64]:
        end = np.minimum(left[:, axis] + left[:, axis + 2], right[:, axis] + right[:, axis + 2])
        return np.asarray((end - np.maximum(left[:, axis], right[:, axis])).clip(0))

    return shared(0) * shared(1)


def paired_iou(left: Boxes, right: Boxes) -> NDArray[np.float64]:
    """The IoU of each `xywh` box with the one in the same row."""
    shared = paired_intersection(left, right)
    union = left[:, 2] * left[:, 3] + right[:, 2] * right[:, 3] - shared
    return np.divide(shared, union, out=np.zeros(len(shared)), where=union > 0)
