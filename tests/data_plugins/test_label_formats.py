import pytest

from pi_mmdet.plugins.data import GroupedDataset
from tests.formats.scene import WRITERS, Scene


@pytest.mark.parametrize("name", WRITERS)
def test_the_dataset_reads_every_label_format(name, tmp_path):
    scene = Scene()
    labels, images = WRITERS[name](scene, tmp_path), scene.write_images(tmp_path / "photos")
    dataset = GroupedDataset(ann_file=str(labels), data_prefix={"img": str(images)}, metainfo={"classes": ("person",)})
    found = [dataset.get_data_info(index) for index in range(len(dataset))]
    assert [info["img_path"] for info in found] == [str(images / image) for image in scene.people]
    corners = [[x, y, x + w, y + h] for _, person in scene.rows for x, y, w, h in [person.box]]
    assert [list(instance["bbox"]) for info in found for instance in info["instances"]] == corners
