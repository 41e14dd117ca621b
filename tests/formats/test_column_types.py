import numpy as np
import pandas as pd
import pytest

from pi_mmdet import InputError
from pi_mmdet.core.doubts import settle
from pi_mmdet.formats import load_labels

LONG_IDS = [str(1523456789012345601 + step) for step in range(30)]
VERSIONS = [f"1.{step}" for step in range(1, 16)]


def coco(count, name=None, cells=()):
    images = [{"id": row, "file_name": f"{row}.jpg"} for row in range(count)]
    for image, cell in zip(images, cells, strict=False):
        image["attributes"] = {name: cell}
    return {"images": images, "annotations": [], "categories": [{"id": 1, "name": "person"}]}


@pytest.fixture(params=["csv", "xlsx", "frame", "json"])
def read(request, tmp_path):
    """A column's values and notes, after a trip through each kind of file."""

    def through(name, cells):
        frame = pd.DataFrame({"image": [f"{row}.jpg" for row in range(len(cells))], name: cells})
        path = tmp_path / f"groups.{request.param}"
        if request.param == "json":
            labels = load_labels(coco(len(cells), name, cells))
        elif request.param == "frame":
            labels = load_labels(coco(len(cells)), frame)
        else:
            (frame.to_csv if request.param == "csv" else frame.to_excel)(path, index=False)
            labels = load_labels(coco(len(cells)), path)
        column = labels.image_attributes[name]
        return [None if pd.isna(value) else value for value in column], " ".join(note.text for note in labels.notes)

    return through


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("drive", LONG_IDS),
        ("drive", [f"{int(text):,}" for text in LONG_IDS[:3]]),
        ("route", ["1.1", "1.10", "2.5"]),
        ("route", VERSIONS),
        ("site", ["007", "7", "12"]),
        ("site_id", [str(number) for number in range(40)] + ["12b"]),
        ("clip_id", ["aB", "Ab", "1.0"]),
        ("aids", ["none", "1", "2"]),
        ("aids", ["none", "cane", "NA"]),
        ("region", ["NA", "1", "2"]),
    ],
)
def test_ids_and_categories_stay_as_written(read, name, cells):
    found, notes = read(name, cells)
    assert found == cells
    assert "read as missing" not in notes


@pytest.mark.parametrize(
    ("name", "cells", "expected", "note"),
    [
        ("age", ["30", "NA", "none", "NA"], [30, None, None, None], "3 values are read as missing (2 of 'NA', 1 of"),
        ("glare", ["0.5", "none", "2"], [0.5, None, 2], "1 value is read as missing (1 of 'none')"),
        ("glare", [*map(str, range(20)), "NA"], [*range(20), None], "1 of 'NA'"),
        ("skin_tone", ["LS", "none", "NA", "n/a"], ["LS", None, None, None], "(1 of 'none', 1 of 'NA')"),
        ("glare", ["0.5", "#DIV/0!", "2"], [0.5, None, 2], "1 of '#DIV/0!'"),
        ("city", ["Ulm", "n/a", "-"], ["Ulm", None, None], "2 values are read as missing"),
        ("helmet", ["yes", "no", "NA", "none"], ["true", "false", None, "none"], "1 of 'NA'"),
        ("height_m", ["1.7", "1.70", "1.85"], [1.7, 1.7, 1.85], ""),
        ("tall", ["1.7", *(f"1.{cm}" for cm in range(70, 90))], [1.7, *np.arange(170, 190) / 100], "`tall_id`"),
        ("glare", ["0.10", "0.25", "1.00"], [0.1, 0.25, 1], ""),
        ("drive", [f"{text}.0" for text in LONG_IDS], LONG_IDS, ""),
        ("site_id", ["1.0", "", "12.0"], ["1", None, "12"], ""),
    ],
)
def test_measurements_stay_numbers_and_what_is_missing_is_counted(read, name, cells, expected, note):
    found, notes = read(name, cells)
    assert found == expected
    assert note in notes if note else not notes


def test_long_ids_given_as_integers_keep_their_digits_and_floats_are_doubted():
    ids = list(map(int, LONG_IDS))
    frame = pd.DataFrame({"image": [f"{row}.jpg" for row in range(30)], "drive": ids})
    for labels in (load_labels(coco(30, "drive", ids)), load_labels(coco(30), frame)):
        assert labels.image_attributes["drive"].tolist() == LONG_IDS
    rounded = list(map(float, ids))
    for sources in ([coco(30, "drive", rounded)], [coco(30), frame.assign(drive=rounded)]):
        with pytest.raises(InputError, match="lost its last digits"):
            settle(load_labels(*sources).notes, ())
        assert load_labels(*sources, assume="no-digits-are-lost").image_attributes["drive"].tolist() == rounded
