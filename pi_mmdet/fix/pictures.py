"""The people whom a remedy gains and loses."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.fix.judging import UNGROUPED, Served
from pi_mmdet.fix.result import Findings
from pi_mmdet.render.palette import GRADE_COLOURS
from pi_mmdet.render.templating import data_address
from pi_mmdet.report.gallery.pictures import TILE, Window

_MOST_OF_A_KIND = 12


@dataclass(frozen=True)
class Person:
    """`address` is their picture, or empty where the images were not given."""

    group: str
    image: str
    box: str
    address: str


@dataclass(frozen=True)
class Changed:
    count: int
    shown: list[Person]


def changed_people(found: Findings, served: Served) -> dict[str, Changed]:
    """Some of those `found` and `lost`: one from each cluster, the worst-served group and the largest first."""
    judge, names = found.judge, found.judge.plan.names
    boxes, most = judge.plan.people.boxes[judge.counted], min(_MOST_OF_A_KIND, judge.plan.settings.gallery // 2)
    order = np.lexsort((-boxes[:, 3], ~judge.members[judge.worst]))
    changed = {}
    for kind, chosen, colour in (
        ("found", judge.before.missed & ~served.missed, GRADE_COLOURS["tight"]),
        ("lost", ~judge.before.missed & served.missed, GRADE_COLOURS["wrong"]),
    ):
        rows, shown = order[chosen[order]], []
        # Frames of one clip would show one person again and again.
        is_first = np.isin(np.arange(len(rows)), np.unique(judge.plan.cluster[judge.image[rows]], return_index=True)[1])
        for row in np.concatenate([rows[is_first], rows[~is_first]])[:most]:
            group, image = next(name for name, own in judge.members.items() if own[row]), judge.image[row]
            x, y, w, h = (f"{value:.0f}" for value in boxes[row])
            shown.append(
                Person(
                    "No group" if group in (UNGROUPED, ALL) else names.group(group),
                    found.labels.images["name"].iat[image],
                    f"x {x}, y {y}, {w} × {h} px",
                    _address(found.pictures[image].open(), boxes[row], colour) if found.pictures else "",
                )
            )
        changed[kind] = Changed(len(rows), shown)
    return changed


def _address(image: Image.Image, box: Floats, colour: str) -> str:
    x, y, w, h = box.tolist()
    window = Window.around((x, y, w, h), image.size)
    tile, (x, y, w, h) = window.cut(image, 1), window.inside((x, y, w, h))
    ImageDraw.Draw(tile).rectangle((x - 3, y - 3, x + w + 3, y + h + 3), outline=colour, width=TILE // 100)
    content = io.BytesIO()
    tile.save(content, "JPEG", quality=80)
    return data_address(content.getvalue(), "image/jpeg")
