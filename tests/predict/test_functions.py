"""`predict` and `audit --model`, with the user's own function."""

import contextlib
import shutil
from pathlib import Path

import pytest
from PIL import Image

import pi_mmdet
from pi_mmdet.cli import build_parser
from tests.predict.scenes import DETECTOR, calls, in_new_process, saved

PREDICT = "predict finder:detect images --out out.json"
AUDIT = "audit labels.json --model finder:detect --images images --attribute site --resamples 0 --no-gallery --out a"
pytestmark = pytest.mark.usefixtures("scenes")


def audit(model, detections=None, **options):
    options = {"images": "images", "attribute": "site", "resamples": 0, "gallery": 0} | options
    return pi_mmdet.audit("labels.json", detections, model=model, **options)


def ap(result):
    return result.results.query("metric == 'AP' and group == 'all'")["value"].tolist()


def find(image):
    return {"boxes": [image.getbbox()], "scores": [0.9]}


def test_only_people_are_saved_and_their_boxes_are_the_true_ones(scenes, command):
    command(PREDICT)
    assert [each["bbox"] for each in saved()] == [each["bbox"] for each in scenes["annotations"]]
    assert [each["file_name"] for each in saved()] == [each["file_name"] for each in scenes["images"]]


def test_an_audit_of_a_model_equals_the_audit_of_the_file_that_it_saves(command):
    command(AUDIT)
    command("audit labels.json --attribute site a/detections.json --resamples 0 --out b")
    assert Path("a/results.csv").read_text() == Path("b/results.csv").read_text()
    assert ap(pi_mmdet.AuditResult.load("a/audit.json")) == [pytest.approx(1)]


def test_a_model_is_compared_with_earlier_detections(command):
    command(PREDICT)
    result = audit(
        lambda image: {"boxes": [image.getbbox()][: image.width == 96], "scores": [0.9][: image.width == 96]},
        "out.json",
    )
    assert ap(result) == [pytest.approx(1), pytest.approx(2 / 3, abs=0.01)]


def test_a_function_gets_the_checkpoint_and_device_that_it_asks_for(command):
    Path("finder.py").write_text(
        "def detect(image, checkpoint, device):\n"
        "    return dict(boxes=[[0, 0, 9, len(device)]], scores=[float(open(checkpoint).read())])"
    )
    for score in (0.6, 0.7):
        Path("weights").write_text(str(score))
        command(f"{PREDICT} --checkpoint weights --device cuda:1")
        assert saved()[0] == {"file_name": "000.png", "bbox": [0, 0, 9, 6], "score": score}


def test_a_model_that_finds_nobody_has_an_ap_of_0_and_passes_no_gate():
    def detect(image):
        return {"boxes": [], "scores": []}

    assert ap(audit(detect)) == [0]
    with contextlib.suppress(pi_mmdet.InputError):
        assert not audit(detect, max_gap=100, resamples=200).passed


def test_a_batch_holds_images_of_one_size():
    batches = []

    def detect(images):
        batches.append([image.size for image in images])
        return list(map(find, images))

    assert ap(audit(detect, batch_size=3)) == [pytest.approx(1)]
    assert sorted(map(len, batches)) == [1, 2, 3, 3, 3]
    assert all(len(set(sizes)) == 1 for sizes in batches)


def test_numbered_classes_need_person_ids():
    def detect(image):
        return {"boxes": [image.getbbox(), (0, 0, 5, 5)], "scores": [0.5, 0.9], "labels": [3.0, 0]}

    with pytest.raises(pi_mmdet.InputError, match="returned the classes 0, 3. Pass --person-ids"):
        audit(detect)
    assert ap(audit(detect, person_ids=3)) == [pytest.approx(1)]


def moved(change):
    return lambda image: {"boxes": [change(*image.getbbox())], "scores": [0.9]}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (moved(lambda x1, y1, x2, y2: (x1, y1, x2 - x1, y2 - y1)), "a width and a height"),
        (moved(lambda *box: [side / 96 for side in box]), "fractions of the image"),
        (moved(lambda *box: [side * 2 for side in box]), "fit the labels poorly.*resizing and padding undone"),
        (moved(lambda *box: [float("nan")] * 4), "000.png: a box or a score is NaN"),
        (moved(lambda *box: box[:3]), r"shape \(1, 3\)"),
        (lambda image: None, "000.png: it returned a NoneType"),
        (lambda images: [], "0 results for 8 images"),
        (lambda image: 1 / 0, r"ZeroDivisionError.*test_functions.py, line"),
    ],
)
def test_a_mistake_in_a_function_is_named(function, message):
    with pytest.raises(pi_mmdet.InputError, match=message):
        audit(function)


def test_a_function_that_returns_percentages():
    def in_percent(image):
        return find(image) | {"scores": [30]}

    with pytest.raises(pi_mmdet.InputError, match="--score-scale percent"):
        audit(in_percent)
    rows = audit(in_percent, score_scale="percent").results
    assert rows.query("metric == 'miss_rate' and group == 'all'")["value"].tolist() == [1]


def test_images_in_sub_folders_keep_their_paths_and_other_files_are_passed_over(command):
    Path("images/night").mkdir()
    shutil.move("images/000.png", "images/night/A.PNG")
    for name in ("._001.png", "notes.txt"):
        Path("images", name).write_text("no image")
    command("predict finder.py:detect images --out out.json")
    assert [each["file_name"] for each in saved()][-2:] == ["011.png", "night/A.PNG"]
    command("predict finder:detect images/001.png --out out.json")
    assert [each["file_name"] for each in saved()] == ["001.png"]


def save_earlier_detections():
    Path("a").mkdir()
    Path("a/detections.json").write_text("[]")


@pytest.mark.parametrize(
    ("damage", "line", "message"),
    [
        (lambda: Path("images/011.png").unlink(), AUDIT, "lacks 1 of the 12 images"),
        (lambda: Image.new("RGB", (48, 32)).save("images/011.png"), AUDIT, "011.png is 48x32 pixels"),
        (lambda: Path("images/011.png").write_text("x"), PREDICT, "Cannot read the image images/011.png"),
        (lambda: shutil.copy("labels.json", "out.json"), PREDICT, "out.json was not written by this command"),
        (None, f"{AUDIT} --attribute nothing", "nothing"),
        (None, f"{AUDIT} --box-scale 2", "not --model"),
        (None, f"{PREDICT} --batch-size 0", "--batch-size 0"),
        (None, f"{PREDICT} --device cuda", "no parameter `device`"),
        (None, "predict finder:other images --out out.json", "has no attribute 'other'"),
        (None, "predict nowhere:detect images --out out.json", "No module named 'nowhere'"),
        (None, "predict yolo11n.pt images --out out.json", "holds weights"),
        (None, "predict facebook/detr-resnet-50 images --out out.json", "hf://owner/model"),
        (None, "predict finder:detect nowhere --out out.json", "nowhere does not exist"),
        (None, "audit labels.json --model finder:detect --out a", "needs --images"),
        (None, "audit labels.json --out a", "nothing to audit"),
        (None, "audit labels.json x.json --checkpoint x.pth --out a", "needs --model"),
        (save_earlier_detections, AUDIT.replace("--model", "a/detections.json --model"), "is an input"),
    ],
)
def test_bad_input_is_refused_before_the_model_runs(damage, line, message, command):
    if damage:
        damage()
    assert message in command(line, status=2)
    assert calls() == 0


def test_detections_may_still_follow_a_flag():
    arguments = ["audit", "labels.json", "--out", "a", "old.json", "new.json"]
    assert build_parser("audit").parse_args(arguments).detections == ["old.json", "new.json"]


@pytest.mark.slow
def test_a_function_loads_no_torch():
    Path("finder.py").write_text(f"{DETECTOR}\nimport atexit, sys\natexit.register(lambda: print(*sys.modules))")
    loaded = in_new_process(*AUDIT.split()).stdout.split()
    assert "pi_mmdet.predict.running" in loaded and "torch" not in loaded
