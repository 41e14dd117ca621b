"""The model, and `brightness`, get the pixels that were labelled."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from pi_mmdet import InputError
from pi_mmdet.formats import load_labels
from pi_mmdet.formats.images import open_image, with_photometry
from tests.predict.scenes import saved

PREDICT = "predict finder:detect images --labels labels.json --out out.json"
AUDIT = "audit labels.json --model finder:detect --images images --resamples 0 --no-gallery --out a"
#: Pillow's transposition that an EXIF orientation undoes.
STORED_AS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def save_again(labels, change, suffix="png", orientation=1, sizes=True):
    tag = Image.Exif()
    tag[0x0112] = orientation
    for record in labels["images"]:
        path = Path("images", record["file_name"])
        image = change(Image.open(path).copy())
        path.unlink()
        record["file_name"] = f"{path.stem}.{suffix}"
        image.save(
            path.with_name(record["file_name"]), **({"exif": tag.tobytes()} if orientation != 1 else {}), quality=100
        )
        if not sizes:
            del record["width"], record["height"]
    Path("labels.json").write_text(json.dumps(labels))


def assert_all_found(labels):
    assert [each["bbox"] for each in saved()] == [each["bbox"] for each in labels["annotations"]]


def brightness(**options):
    measured = with_photometry(load_labels("labels.json"), "images", range(12), required=True, **options)
    return set(measured.attribute("brightness").round())


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("suffix", ["png", "tiff", "avif"])
def test_labels_that_follow_the_tags(orientation, suffix, scenes, command):
    save_again(scenes, lambda image: image.transpose(STORED_AS[orientation]), suffix, orientation)
    command(PREDICT)
    assert_all_found(scenes)
    assert min(brightness()) >= 254


@pytest.mark.parametrize(("orientation", "ignore"), [(6, False), (8, True), (3, True)])
@pytest.mark.parametrize("suffix", ["png", "tiff", "jpg"])
def test_labels_on_the_stored_pixels(orientation, ignore, suffix, scenes, command):
    save_again(scenes, lambda image: image, suffix, orientation)
    command(PREDICT + (" --ignore-exif" if ignore else ""))
    assert_all_found(scenes)
    assert min(brightness(ignore_exif=ignore)) >= 254
    # Ultralytics and transformers make this call on what they are given.
    image = open_image(f"images/000.{suffix}", follow_tag=False)
    assert ImageOps.exif_transpose(image).tobytes() == image.tobytes()


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_models_boxes_show_a_tag_that_the_labels_did_not_follow(orientation, scenes, command):
    save_again(scenes, lambda image: ImageOps.expand(image, (0, 0, 40, 60)), "png", orientation, sizes=False)
    assert "Pass --ignore-exif" in command(AUDIT, status=2)
    command(f"{AUDIT} --ignore-exif")


def test_a_half_turn_goes_the_way_of_the_quarter_turns(scenes, command):
    save_again(scenes, lambda image: image, "png", 6)
    tag = Image.Exif()
    tag[0x0112] = 3
    Image.open("images/000.png").copy().save("images/000.png", exif=tag)
    command(PREDICT)
    assert_all_found(scenes)


def deep(black, white, kind):
    return lambda image: Image.fromarray(np.where(np.asarray(image.convert("L")), white, black).astype(kind))


@pytest.mark.parametrize(
    ("suffix", "white", "kind"), [("pgm", 51400, "u2"), ("png", 51400, "u2"), ("tiff", 200 / 255, "f4")]
)
def test_deep_pixels_that_fill_their_range_need_no_flag(suffix, white, kind, scenes, command):
    save_again(scenes, deep(white / 10, white, kind), suffix)
    command(PREDICT)
    assert_all_found(scenes)
    assert brightness() == {200}


@pytest.mark.parametrize(
    ("suffix", "black", "white", "kind"),
    [("tiff", 288, 307, "f4"), ("tiff", -5, 30, "f4"), ("tiff", 28800, 30700, "u2"), ("png", 0, 4095, "u2")],
)
def test_thermal_and_12_bit_pixels_need_their_range(suffix, black, white, kind, scenes, command):
    save_again(scenes, deep(black, white, kind), suffix)
    assert f"--pixel-range={black},{white}" in command(PREDICT, status=2)
    command(f"{PREDICT} --pixel-range={black},{white}")
    assert_all_found(scenes)
    assert brightness(pixel_range=(black, black + 5 * (white - black))) == {51}
    assert open_image(f"images/000.{suffix}").getextrema()[0] == (0, 255)
    with pytest.raises(InputError, match="--pixel-range"):
        brightness()


def test_12_bit_colour_is_refused_and_16_bit_colour_is_read(scenes, command):
    for path in Path("images").iterdir():
        cv2.imwrite(str(path), cv2.imread(str(path)).astype(np.uint16) * 16)
    assert "Convert them to 8 bits" in command(f"{PREDICT} --pixel-range 0,4095", status=2)
    for path in Path("images").iterdir():
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED) * 16)
    command(PREDICT)
    assert_all_found(scenes)


def test_an_audit_by_brightness_stops_at_pixels_that_it_cannot_measure(scenes, command):
    command(PREDICT)
    save_again(scenes, deep(288, 307, "f4"), "tiff")
    line = "audit labels.json out.json --images images --resamples 0 --no-gallery --out a --attribute site"
    assert "were not measured" in command(line)
    assert "floating-point" in command(f"{line} --by brightness@128", status=2)
    command(f"{line} --by brightness@128 --pixel-range 280,320")
