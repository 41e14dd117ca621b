import os
from pathlib import Path

import pandas as pd
import pytest

from pi_mmdet.formats import load_labels
from pi_mmdet.formats.labels import cache as label_cache
from pi_mmdet.formats.readers.labels.label_files import read_label_source

SAMPLES = Path(__file__).parents[1] / "samples" / "formats"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_MMDET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def assert_same(one, other):
    for table in ("images", "boxes", "image_attributes", "box_attributes"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)
    for field in ("categories", "masks", "sources", "notes"):
        assert getattr(one, field) == getattr(other, field)


@pytest.mark.parametrize("layout", ["frames", "coco", "release"])
def test_the_cache_gives_the_same_labels_without_parsing(layout, street, save, cache, monkeypatch):
    data = getattr(street, layout)()
    if layout == "coco":
        data["annotations"][0] |= {"segmentation": [[0, 0, 5.5, 0, 5, 5]], "age": 3}
    load_labels(save("labels.json", data), cache=True)
    load_labels(save("labels.json", data), cache=True, masks=True)
    moved = save("moved.json", data)
    expected = [load_labels(moved, masks=masks) for masks in (False, True)]
    monkeypatch.delattr(label_cache, "read_label_source")
    for masks in (False, True):
        assert_same(load_labels(moved, cache=True, masks=masks), expected[masks])


def test_a_change_that_keeps_size_and_time_is_seen(street, save, cache):
    path = save("labels.json", street.release())
    before = path.stat()
    assert "DS" in load_labels(path, cache=True).attribute("skin_tone").tolist()
    path.write_text(path.read_text().replace('"DS"', '"LS"'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert "DS" not in load_labels(path, cache=True).attribute("skin_tone").tolist()


def test_a_damaged_or_unwritable_cache_is_harmless(street, save, cache, monkeypatch):
    path = save("labels.json", street.coco())
    expected = load_labels(path, cache=True)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    flips = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), len(whole) // 15))
    for damaged in (b"", whole[:500], *flips):
        entry.write_bytes(damaged)
        assert_same(load_labels(path, cache=True), expected)
    monkeypatch.setenv("PI_MMDET_CACHE", str(path / "not a folder"))
    assert_same(load_labels(path, cache=True), expected)


def test_only_our_own_old_entries_are_removed(street, save, cache):
    load_labels(save("old.json", street.coco()), cache=True)
    (old,), theirs = list(cache.iterdir()), save("cache/labels-v1.npz", "mine")
    for path in (old, theirs):
        os.utime(path, (0, 0))
    load_labels(save("new.json", street.release()), cache=True)
    assert (old.exists(), theirs.exists()) == (False, True)


def test_a_version_3_entry_is_what_the_readers_give_today():
    """If this fails, old entries would give other results than their files: raise `label_cache.VERSION`."""
    path = SAMPLES / "labels-with-ids.json"
    assert_same(label_cache.read_entry(SAMPLES / "cache-v3.npz", str(path)), read_label_source(path))


@pytest.mark.parametrize(("version", "name"), [(1, "labels.json"), (2, "labels-with-ids.json")])
def test_an_older_entry_still_opens(version, name):
    path = SAMPLES / name
    assert_same(label_cache.read_entry(SAMPLES / f"cache-v{version}.npz", str(path)), read_label_source(path))


def test_a_version_1_entry_is_not_reused_and_goes_when_unused(street, save, cache):
    path = save("labels.json", street.coco())
    expected = load_labels(path, cache=True)
    (entry,) = cache.iterdir()
    old = entry.rename(entry.with_name(entry.name.replace("labels-v3-", "labels-v1-")))
    old.write_bytes((SAMPLES / "cache-v1.npz").read_bytes())
    os.utime(old, (0, 0))
    assert_same(load_labels(path, cache=True), expected)
    assert list(cache.iterdir()) == [entry]
