import dataclasses
import math
import shutil

import numpy as np
import pytest
from PIL import Image, ImageColor

import pi_mmdet
from pi_mmdet.core.result import Example, Scene
from pi_mmdet.render.palette import GRADE_COLOURS, PINK, PURPLE
from pi_mmdet.report.drawing import draw_scene, group_tag
from pi_mmdet.report.gallery.pictures import TILE, build_gallery
from tests.report.audits import HEIGHT, WIDTH, scenes

BOX = (60.0, 50.0, 80.0, 100.0)


def drawn(people=(), detections=(), groups=("DS", "LS")):
    return np.asarray(draw_scene(Image.new("L", (200, 200), 128), Scene("a.jpg", people, detections), groups))


def has(pixels, colour):
    return (pixels == ImageColor.getrgb(colour)).all(axis=-1)


@pytest.mark.parametrize(("group", "colour"), [("LS", PINK), ("DS", PURPLE), (None, "white")])
def test_people_have_the_papers_colours_whichever_group_is_first(group, colour):
    pixels = drawn(people=[(BOX, group)])
    assert has(pixels[50:150, 60], colour).all() and has(pixels[50:150, 140], colour).all()
    assert (pixels[60:140, 70:130] == 128).all()


def test_grades_differ_without_colour():
    lines = [has(drawn(detections=[(BOX, 0.9, grade)])[50:150, 60], colour) for grade, colour in GRADE_COLOURS.items()]
    tight, loose, wrong = (line.mean() for line in lines)
    assert 1 > tight > loose + 0.15 > wrong + 0.3 > 0.3


def test_one_score_does_not_cover_another():
    alone = has(drawn(detections=[(BOX, 0.9, "tight")])[151:], GRADE_COLOURS["tight"])
    beside = drawn(detections=[(BOX, 0.9, "tight"), ((65, 50, 80, 100), 0.9, "wrong")])[151:]
    assert alone.any() and (has(beside, GRADE_COLOURS["tight"]) == alone).all()
    assert has(beside, GRADE_COLOURS["wrong"]).sum() > 50


def test_odd_boxes_do_no_harm_and_the_image_is_kept():
    image = Image.new("RGB", (50, 40))
    boxes = [(-1e12, -1e12, 1e13, 1e13), (900, 900, 5, 5), (5, 5, 0, 0), (5, 5, -3, 4), (math.nan, 0, 1, 1)]
    scene = Scene("a.jpg", tuple((box, "new") for box in boxes), tuple((box, 0.9, "wrong") for box in boxes))
    assert np.asarray(draw_scene(image, scene, ())).any() and not np.asarray(image).any()


def test_a_name_that_the_font_lacks_is_tagged_by_number():
    groups = ("LS", "浅色", "a very long group's name")
    assert [group_tag(group, groups) for group in groups] == ["LS", "#2", "#3"]


@pytest.mark.parametrize("box", [(10, 20, 60, 120), (1500, 700, 90, 190), (200, 5, 1000, 880)])
def test_a_gallery_box_lies_on_its_person(plain, tmp_path, box):
    x, y, w, h = box
    image = Image.new("RGB", (1600, 900), "grey")
    image.paste("blue", (x, y, x + w, y + h))
    image.save(tmp_path / "a.jpg", quality=95)
    example = Example("model", "LS", (), "undetected", box, None, None, Scene("a.jpg", ((box, "LS"),), ()))
    settings = dataclasses.replace(plain.settings, images=str(tmp_path))
    (picture,) = build_gallery(dataclasses.replace(plain, settings=settings, examples=(example,))).pictures
    pixels = np.asarray(picture.image)
    person, outline = np.argwhere((pixels[..., 2] > 230) & (pixels[..., 0] < 30)), np.argwhere(has(pixels, PINK))
    assert np.ptp(person, axis=0).max() > TILE / 2
    assert np.abs(outline.max(axis=0) - person.max(axis=0)).max() <= 6
    assert abs(outline[:, 1].min() - person[:, 1].min()) <= 6


@pytest.mark.parametrize(("orientation", "options"), [(6, {}), (3, {"ignore_exif": True})])
def test_a_gallery_box_lies_on_its_person_where_the_labels_ignore_an_exif_tag(tmp_path, orientation, options):
    labels, exif = scenes({"LS": 1}), Image.Exif()
    x, y, w, h = labels["annotations"][0]["bbox"]
    image = Image.new("RGB", (WIDTH, HEIGHT), "grey")
    image.paste("blue", (x, y, x + w, y + h))
    exif[0x0112] = orientation
    image.save(tmp_path / "1.jpg", quality=95, exif=exif)
    found = [labels["annotations"][0] | {"score": 0.1}]
    pi_mmdet.audit(labels, found, images=tmp_path, resamples=0, out=tmp_path / "out", **options)
    (picture,) = build_gallery(pi_mmdet.AuditResult.load(tmp_path / "out/audit.json")).pictures
    pixels = np.asarray(picture.image)
    person, outline = np.argwhere((pixels[..., 2] > 230) & (pixels[..., 0] < 30)), np.argwhere(has(pixels, PINK))
    assert np.abs(outline.max(axis=0) - person.max(axis=0)).max() <= 8


def test_a_missing_or_broken_image_is_named_and_the_rest_are_shown(full, tmp_path):
    folder = shutil.copytree(full.settings.images, tmp_path / "images")
    gone, broken = list(dict.fromkeys(example.scene.image for example in full.examples))[:2]
    (folder / gone).unlink()
    (folder / broken).write_bytes(b"not a picture")
    gallery = build_gallery(dataclasses.replace(full, settings=dataclasses.replace(full.settings, images=str(folder))))
    assert len(gallery.problems) == 2 and gone in gallery.problems[0] and broken in gallery.problems[1]
    assert {p.example for p in gallery.pictures} == {e for e in full.examples if e.scene.image not in (gone, broken)}
