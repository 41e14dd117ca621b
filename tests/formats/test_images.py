import numpy as np
import pytest
from PIL import Image

from pi_mmdet import InputError
from pi_mmdet.formats import load_labels
from pi_mmdet.formats.images import locate_images, open_image, open_reduced, with_photometry
from tests.formats.street import values


def test_images_are_found_below_the_folder_and_never_outside_it(save, tmp_path):
    flat, nested = save("images/a.jpg", ""), save("images/val/B.PNG", "")
    outside = save("secret.jpg", "")
    (tmp_path / "images/val/loop").symlink_to(tmp_path / "images")
    names = ["a.jpg", "a", "b.png", "../secret.jpg", str(outside), "c\0"]
    assert locate_images(names, tmp_path / "images") == [flat, flat, nested, None, None, None]


def test_images_open_upright_as_rgb(tmp_path, save):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (64, 32)).save(tmp_path / "turned.jpg", exif=exif)
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    reduced, factor = open_reduced(tmp_path / "turned.jpg", 4)
    assert (open_image(tmp_path / "turned.jpg").size, reduced.size, reduced.mode, factor) == (
        (32, 64),
        (8, 16),
        "RGB",
        4,
    )
    assert open_image(tmp_path / "deep.png").getpixel((0, 0)) == (128, 128, 128)
    with pytest.raises(InputError, match="Cannot read the image.*bad.jpg"):
        open_image(save("bad.jpg", "%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n"))


def test_brightness_and_contrast_of_boxes(tmp_path):
    Image.fromarray(np.repeat([[40, 100]], 10, axis=1).repeat(10, axis=0).astype(np.uint8)).save(tmp_path / "a.png")
    boxes = [
        ("a", [-5, 0, 9, 9]),
        ("a", [5, 0, 14, 9]),
        ("a", [50, 50, 60, 60]),
        ("b", [2, 2, 4, 4]),
        ("a", [2, 2, 4, 4]),
    ]
    labels = load_labels([{"name": name, "category": "person", "bbox": box} for name, box in boxes])
    measured = with_photometry(labels, tmp_path, [0, 1, 2])
    assert values(measured.attribute("brightness")) == [40, 70, None, None, None]
    assert values(measured.attribute("contrast")) == [0, 30, None, None, None]
    assert "brightness" not in with_photometry(labels, tmp_path, [0, 3]).attribute_names
    with pytest.raises(InputError, match="lacks 1 of the 2 images"):
        with_photometry(labels, tmp_path, [0, 3], required=True)
    with pytest.raises(InputError, match="none of the labelled images"):
        with_photometry(labels, tmp_path, [3])
