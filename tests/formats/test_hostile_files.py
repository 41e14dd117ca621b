"""A stranger's file runs nothing, and cannot take all the memory or time."""

import contextlib
import gzip
import io
import json
import os
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

from pi_mmdet import InputError
from pi_mmdet.formats import load_labels, read_detections
from tests.formats.street import Street
from tests.formats.test_spreadsheet import workbook

CAPPED = """
import os, resource, sys
from pi_mmdet import InputError
from pi_mmdet.formats import load_labels, read_detections
from pi_mmdet.formats.images import open_image
import openpyxl
labels = load_labels(sys.argv[1])
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
held = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (held + 500 * 2**20,) * 2)
for path in sys.argv[2:]:
    try:
        if path.endswith(".png"):
            open_image(path)
        elif path.endswith((".xlsx", ".csv")):
            load_labels(labels, path)
        else:
            read_detections(path, labels)
        print("read")
    except InputError as error:
        print(error)
assert "torch" not in sys.modules
"""


def call(module, name, argument):
    """The opcodes of `module.name(argument)`."""
    return f"c{module}\n{name}\n".encode() + pickle.dumps((argument,), 3)[2:-1] + b"R"


def test_a_pickle_runs_nothing_at_either_level(street, save, tmp_path):
    marker = tmp_path / "ran"
    harm = b"\x80\x03" + call("os", "mkdir", str(marker)) + b"."
    storage = call("torch.storage", "_load_from_bytes", harm)
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0K\1\x85K\1\x85tR"
    samples = street.samples(np.array)[:1]
    samples[0]["pred_instances"]["scores"] = "HOLE"
    hidden = pickle.dumps(samples, 3).replace(b"X\4\0\0\0HOLE", tensor)
    for data, message in ((harm, "asks to run 'os.mkdir'"), (hidden, "not a tensor")):
        with pytest.raises(InputError, match=message):
            read_detections(save("out.pkl", data), load_labels(street.frames()))
        assert not marker.exists()
    pickle.loads(harm)
    assert marker.exists()


def with_sheet(change):
    source = zipfile.ZipFile(io.BytesIO(workbook(data=[["image", "age"], ["a", 1]])))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            archive.writestr(name, change(source.read(name)) if name.endswith("sheet2.xml") else source.read(name))
    return stream.getvalue()


def png_of_size(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_bombs_are_refused_under_a_cap_on_memory_and_time(street, save):
    laughs = [0.0]
    for _ in range(60):
        laughs = [laughs, laughs]
    instances = dict.fromkeys(["bboxes", "scores", "labels"], laughs)
    bombs = {
        "deep.json": (b"[" * 200_000, "nested too deeply"),
        "deep_key.json": (b'[{"image_id":1,"bbox":[1,2,3,4],"x":' + b"[" * 200_000 + b"}]", "nested too deeply"),
        "keys.json": ([{f"key{number}": 1 for number in range(2000)}], "distinct keys"),
        "packed.json.gz": (gzip.compress(b" " * 2**23) * 250, "unpacks to over"),
        "huge.json": (b"", "over the limit of 8,192 MB"),
        "memo.pkl": (b"\x80\x04Nr\xff\xff\xff\x7f.", "not MMDetection"),
        "length.pkl": (b"\x80\x05\x96" + struct.pack("<Q", 2**40) + b".", "damaged"),
        "tuple_key.pkl": (b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.", "not MMDetection"),
        "tuple_set.pkl": (b"\x80\x04\x8f()" + b"\x85" * 200_000 + b"\x90.", "not MMDetection"),
        "tuple_frozenset.pkl": (b"\x80\x04()" + b"\x85" * 200_000 + b"\x91.", "not MMDetection"),
        "tuple_dict.pkl": (b"\x80\x04()" + b"\x85" * 200_000 + b"Nd.", "damaged"),
        "laughs.pkl": (pickle.dumps([{"img_path": "a", "pred_instances": instances}]), "not a tensor"),
        "packed.xlsx": (with_sheet(lambda xml: xml + b" " * 70 * 2**20), "unpacks to over"),
        "entity.xlsx": (with_sheet(lambda xml: b'<!DOCTYPE a [<!ENTITY b "c">]>' + xml), "EntitiesForbidden"),
        "far_row.xlsx": (with_sheet(lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"')), "over the limit"),
        "wide.csv": ("image," + "a," * 5000 + "b\n", "over the limit"),
        "large.png": (png_of_size(10_000), "over the limit"),
        "larger.png": (png_of_size(100_000), "over the limit"),
    }
    paths = [save(name, content) for name, (content, _) in bombs.items()]
    os.truncate(paths[list(bombs).index("huge.json")], 9 * 2**30)
    command = [sys.executable, "-c", CAPPED, save("labels.json", street.frames()), *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    for line, (name, (_, message)) in zip(done.stdout.splitlines(), bombs.items(), strict=True):
        assert name in line and message in line


ODD_VALUES = [None, True, -1, 0, 1e308, 10**30, 0.5, "", "x", "\ud800", "-1", [], {}, [[]], [None] * 4, {"a": {}}]


def with_odd_value(value, random):
    """Loaded JSON with one node replaced, dropped or renamed."""
    if not isinstance(value, list | dict) or not value or random.random() < 0.1:
        return ODD_VALUES[random.integers(len(ODD_VALUES))]
    copy = value.copy()
    key = (list(value) if isinstance(value, dict) else range(len(value)))[random.integers(len(value))]
    if random.random() < 0.1:
        child = copy.pop(key)
        return copy | {key.upper(): child} if isinstance(copy, dict) and random.random() < 0.5 else copy
    copy[key] = with_odd_value(value[key], random)
    return copy


def with_odd_bytes(data, random):
    start, source = random.integers(len(data), size=2)
    noise = random.bytes(1), data[source : source + 9], b"", b'"', b",", b"\n", b"9" * 30, b"-", b"e9"
    return data[:start] + noise[random.integers(len(noise))] + data[start + random.integers(3) :]


def fuzz(seed, rounds, folder):
    """Damage a sample of each format. Each must give sound tables or an InputError. Returns how many were read."""
    street, random, read = Street(seed, images=2), np.random.default_rng(seed), 0
    labels = load_labels(street.coco())
    saved = {
        "format": "pi_mmdet.detections",
        "version": 1,
        "detections": [{"file_name": street.names[0], "bbox": [1, 2, 3, 4], "score": 1}],
    }
    masks = [{"image_id": 0, "category_id": 5, "score": 0.5, "segmentation": {"size": [9, 9], "counts": "d04500000"}}]
    rows = [line.split(",") for line in street.table().splitlines()]
    samples = {
        "labels": [street.frames(), {"frames": street.frames()}, street.release(), street.coco()],
        "groups": [street.table().encode(), street.table("x1,y1,x2,y2").encode(), workbook(a=rows), street.release()],
        "detections": [street.results(), street.submission(), street.predicted_frames(), saved, masks]
        + [pickle.dumps(street.samples(np.array), protocol) for protocol in (2, 5)],
        "text": [street.text_files(kind)[street.stems[0]].encode() for kind in (True, False)],
    }
    path = folder / f"{street.stems[0]}.txt"
    for role, sample in [(role, sample) for role, each in samples.items() for sample in each] * rounds:
        if isinstance(sample, bytes) or random.random() < 0.3:
            path.write_bytes(
                with_odd_bytes(sample if isinstance(sample, bytes) else json.dumps(sample).encode(), random)
            )
        else:
            path.write_text(json.dumps(with_odd_value(sample, random)))
        with contextlib.suppress(InputError):
            if role in ("labels", "groups"):
                found = load_labels(path, masks=True) if role == "labels" else load_labels(labels, path)
                boxes, image, count = (
                    found.boxes[["x", "y", "w", "h"]].to_numpy(),
                    found.boxes["image"],
                    len(found.images),
                )
                assert (len(found.box_attributes), len(found.image_attributes)) == (len(boxes), count)
            else:
                found = read_detections(folder if role == "text" else path, labels)
                boxes, image, count = found.boxes, found.image, len(labels.images)
                assert np.isfinite(found.scores).all()
            assert np.isfinite(boxes).all() and (boxes[:, 2:] >= 0).all() and ((image >= 0) & (image < count)).all()
            read += 1
    return read


@pytest.mark.filterwarnings("error")
def test_damaged_files_give_sound_tables_or_a_message(tmp_path):
    assert fuzz(seed=0, rounds=20, folder=tmp_path) > 50
