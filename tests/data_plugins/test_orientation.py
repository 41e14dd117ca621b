import json

import numpy as np
import pytest
from PIL import Image

from pi_mmdet import InputError
from pi_mmdet.diagnosis.data import check_data
from tests.data_plugins.files import LOAD, PACK, coco_config, coco_dataset, write_coco

# The images are stored as 64x48.
ONLY_AS_STORED, ONLY_ROTATED, EITHER_WAY = [50, 4, 10, 20], [4, 40, 10, 20], [4, 4, 10, 20]


def tagged(folder, orientation, box, stated=(64, 48), suffix="jpg"):
    """40 images, of which the second has an orientation tag."""
    path = write_coco(folder, [[{"bbox": box if index == 1 else EITHER_WAY}] for index in range(40)])
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (64, 48), "grey").save(folder / "images" / f"tagged.{suffix}", exif=exif)
    content = json.loads(path.read_text())
    content["images"][1].update(file_name=f"tagged.{suffix}", width=stated[0], height=stated[1])
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("stated", [(64, 48), (None, None)])
def test_one_image_rotated_under_its_boxes_stops_training(tmp_path, stated, suffix):
    with pytest.raises(InputError, match=rf"rotates 1 images \(.?tagged.{suffix}.*color_ignore_orientation"):
        coco_dataset(tagged(tmp_path, 6, ONLY_AS_STORED, stated, suffix))


@pytest.mark.parametrize(
    ("orientation", "box", "stated"),
    [
        (8, EITHER_WAY, (None, None)),
        (3, EITHER_WAY, (64, 48)),
        (2, ONLY_AS_STORED, (64, 48)),
        (6, EITHER_WAY, (48, 64)),
        (6, ONLY_ROTATED, (None, None)),
    ],
)
def test_a_tag_is_followed_unless_the_labels_contradict_it(tmp_path, log, orientation, box, stated):
    coco_dataset(tagged(tmp_path, orientation, box, stated))
    assert any("rotated or mirrored as their EXIF tags say" in message for message in log)


def test_labels_that_state_the_stored_size_stop_a_pipeline_that_rotates(tmp_path):
    with pytest.raises(InputError, match="color_ignore_orientation"):
        coco_dataset(tagged(tmp_path, 6, EITHER_WAY))


def test_the_fix_in_the_message_works(tmp_path, log):
    labels = tagged(tmp_path, 6, ONLY_AS_STORED)
    pipeline = [dict(LOAD[0], color_type="color_ignore_orientation"), LOAD[1], *PACK]
    assert np.shape(coco_dataset(labels, pipeline=pipeline)[1]["inputs"]) == (3, 48, 64)
    assert len(coco_dataset(labels, indices=[0, 2])) == 2
    assert not any("EXIF" in message for message in log)


def test_testing_stops_too_and_the_doctor_finds_it(tmp_path):
    labels = tagged(tmp_path, 6, ONLY_AS_STORED)
    with pytest.raises(InputError, match="color_ignore_orientation"):
        coco_dataset(labels, test_mode=True)
    config = tmp_path / "config.py"
    config.write_text(
        f"_base_ = 'pi_mmdet::faster_rcnn_small.py'\ntrain_dataloader = dict(dataset={coco_config(labels)})"
    )
    assert any(level == "problem" and "EXIF" in text for level, text in check_data(str(config)))
