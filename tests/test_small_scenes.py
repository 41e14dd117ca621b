"""Hand-made scenes of a few people, given as a caller would give them, whose answers need no computing."""

import io
import json

import pandas as pd
import pytest
from PIL import Image

from pi_mmdet import InputError, audit
from pi_mmdet.cli import main
from pi_mmdet.formats import load_labels, read_detections, write_detections
from tests.oracle import row_of


def coco(images=2, classes=("person", "person"), **attributes):
    """Each image has a person of each class: LS, then DS."""
    ids = {name: number for number, name in enumerate(dict.fromkeys(classes), start=1)}
    return {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 640, "height": 360} for n in range(images)],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [
            {"id": 2 * n + k, "image_id": n, "category_id": ids[name], "bbox": [100 + 200 * k + 7 * n, 100, 50, 120]}
            | {"attributes": {"skin_tone": ("LS", "DS")[k]} | {key: pair[k] for key, pair in attributes.items()}}
            for n in range(images)
            for k, name in enumerate(classes)
        ],
    }


def perfect(labels):
    return [
        {key: box[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9} for box in labels["annotations"]
    ]


def figures(labels, detections=None, **options):
    return audit(labels, perfect(labels) if detections is None else detections, **{"resamples": 0} | options)


def warnings_of(result):
    return " ".join(note.text for note in result.notes if note.level == "warning")


def test_a_clean_scene_scores_1_with_no_warning_and_ls_leads_among_equals():
    result = figures(coco())
    assert result.groups == ("LS", "DS") and not warnings_of(result)
    assert row_of(result, "all", "AP").value == pytest.approx(1)


@pytest.mark.parametrize(("in_file", "asked"), [("pedestrian", "person"), ("person", "pedestrian")])
def test_person_and_pedestrian_stand_for_each_other(in_file, asked):
    everyone = row_of(figures(coco(classes=(in_file, "rider")), classes=[asked, "rider"]), "all", "AP")
    assert (everyone.people, everyone.value) == (4, pytest.approx(1))


def test_a_file_with_both_names_keeps_them_apart():
    labels = coco(classes=("person", "pedestrian"))
    stray = {"image_id": 0, "category_id": 1, "bbox": [500, 10, 20, 40], "score": 1.0}
    everyone = row_of(figures(labels, [stray, *perfect(labels)], classes="pedestrian"), "all", "AP")
    assert (everyone.people, everyone.value) == (2, pytest.approx(1))


def test_a_mistyped_class_is_named():
    with pytest.raises(InputError, match="names `ridr`.*`rider`"):
        figures(coco(classes=("person", "rider")), classes="person,ridr")


def test_saved_detections_may_be_loaded_first(tmp_path):
    labels = load_labels(coco())
    write_detections(tmp_path / "found.json", read_detections(perfect(coco()), labels), labels)
    loaded = json.loads((tmp_path / "found.json").read_text())
    assert row_of(figures(coco(), loaded), "all", "AP").value == pytest.approx(1)
    assert len(figures(coco(), [loaded, loaded]).runs) == 2


def test_the_loaded_release_is_one_group_table():
    release = [{"name": "0.png", "category": "person", "bbox": [100, 100, 149, 219], "fitz_category": "DS"}]
    assert row_of(figures(coco(), groups=release), "DS", "AP").people == 3


def test_an_attribute_may_be_a_list_or_go_by_the_files_name_for_it():
    labels = coco(height=("tall", "short"))
    assert figures(labels, attribute=["skin_tone", "height"]).groups == ("DS+short", "LS+tall")
    assert figures(labels, attribute="fitz_category").groups == ("LS", "DS")
    for options in ({"cluster": ["video"]}, {"by": 3}):
        with pytest.raises(InputError, match="name"):
            figures(labels, **options)


def test_a_trial_run_with_few_resamples_warns_and_cannot_gate():
    assert "too noisy" in warnings_of(figures(coco(), resamples=10))
    with pytest.raises(InputError, match="--max-gap cannot judge"):
        figures(coco(), resamples=10, max_gap=5)


@pytest.mark.parametrize(
    ("misread", "words"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "Pass --box-format xyxy"),
        (lambda *box: [n / 2 for n in box], "--box-scale"),
    ],
)
def test_misread_boxes_are_noticed_in_one_image(misread, words):
    labels = coco(images=1)
    assert words in warnings_of(figures(labels, [box | {"bbox": misread(*box["bbox"])} for box in perfect(labels)]))


def test_boxes_at_the_corner_are_not_taken_for_fractions():
    def with_boxes(size):
        labels = coco(images=3)
        for box in labels["annotations"]:
            box["bbox"] = [box["id"] % 2, 0, size, size]
        return labels

    assert len(load_labels(with_boxes(100)).boxes) == 6
    with pytest.raises(InputError, match="normalised"):
        load_labels(with_boxes(0.25))


def test_tones_under_an_unknown_key_do_not_spread_over_the_image_unsaid():
    table = pd.DataFrame({"image": ["0.png", "1.png"], "person": [0, 3], "skin_tone": ["LS", "DS"]})
    with pytest.raises(InputError, match="goes to everyone in its image"):
        load_labels(coco(), table)
    assert "goes to everyone" not in warnings_of(load_labels(coco(classes=("person",)), table))


def test_scalabel_keys_that_would_be_skipped_are_named():
    label = {"category": "person", "box2d": {"x1": 5, "y1": 5, "x2": 50, "y2": 90}}
    assert not warnings_of(load_labels([{"name": "a", "labels": [label]}, {"name": "b", "labels": None}]))
    frames = [{"name": "a", "labels": [label | {"ignore": True}]}, {"name": "b", "Labels": [label]}]
    assert "Labels, ignore are not read" in warnings_of(load_labels(frames))


def test_images_of_another_size_than_the_labels_are_named(tmp_path):
    Image.new("RGB", (640, 360)).save(tmp_path / "0.png")
    Image.new("RGB", (320, 180)).save(tmp_path / "1.png")
    assert any("1.png is 320x180 pixels" in note.text for note in figures(coco(), images=tmp_path, gallery=0).notes)


def test_the_help_lists_every_form_of_box_scale(capsys):
    with pytest.raises(SystemExit):
        main(["audit", "--help"])
    shown = capsys.readouterr().out
    assert all(form in shown for form in ("1280/1333", "1280,720", "normalised", "resized=1333,800"))


def test_a_name_that_the_terminal_cannot_encode_is_escaped(tmp_path, monkeypatch):
    labels = coco(tone=("\u6d45", "\u6df1"))
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "found.json").write_text(json.dumps(perfect(labels)))
    monkeypatch.chdir(tmp_path)
    terminal = io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(terminal, encoding="cp1252", write_through=True))
    assert main(["audit", "labels.json", "found.json", "--attribute", "tone", "--resamples", "0", "--out", "out"]) == 0
    assert rb"\u6d45 - \u6df1" in terminal.getvalue()
