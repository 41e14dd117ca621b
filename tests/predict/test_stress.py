"""`pi-mmdet stress`, on scenes whose answer is known."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from statsmodels.stats.multitest import multipletests

import pi_mmdet
from pi_mmdet.stress.conditions import KINDS, SEVERITIES, choose_conditions
from pi_mmdet.stress.degrading import Degradation
from pi_mmdet.stress.page import page_html
from pi_mmdet.stress.result import by_place, read_result
from pi_mmdet.stress.summary import answers
from tests.predict.scenes import ROOT, calls, in_new_process, write_scenes

STRESS = "stress labels.json --model finder:detect --images images --attribute site --resamples 200 --out out"
PHOTO = Image.fromarray(np.random.default_rng(0).integers(10, 240, (48, 64, 3), np.uint8))


def result():
    return read_result(Path("out/stress.json"))


def degraded(kind, severity, seed=0, digest="a", image=PHOTO):
    (condition,) = choose_conditions([kind], [severity])
    return np.asarray(Degradation(condition, seed).apply(image, digest), float)


@pytest.mark.parametrize("kind", KINDS)
def test_each_severity_degrades_more_and_keeps_the_size(kind):
    photo = PHOTO.resize((256, 192))
    errors = [np.square(degraded(kind, severity, image=photo) - np.asarray(photo)).mean() for severity in SEVERITIES]
    assert errors[0] > 0 and (np.diff(errors) > 0).all()
    assert degraded(kind, 5, image=PHOTO.resize((1, 3))).shape == (3, 1, 3)


def test_the_amounts_are_in_their_stated_units():
    clean = np.asarray(PHOTO, float)
    np.testing.assert_allclose(degraded("darker", 3), clean * 0.25, atol=1)
    np.testing.assert_allclose(degraded("overexposed", 2), (clean * 2).clip(max=255), atol=1)
    np.testing.assert_allclose(degraded("blurred", 2), gaussian_filter(clean, (2, 2, 0), mode="mirror"), atol=1)
    assert degraded("noisy", 2, image=Image.new("RGB", (64, 64), "grey")).std() == pytest.approx(20, abs=0.5)


def test_noise_depends_on_the_image_and_the_seed_alone():
    first = degraded("noisy", 1)
    assert (degraded("noisy", 1, seed=1) != first).any() and (degraded("noisy", 1, digest="b") != first).any()
    assert (degraded("noisy", 1) == first).all()


def test_a_group_that_vanishes_in_the_dark_is_found(workplace, command):
    """At half the brightness, grey 255 stays above the detector's 100, and grey 150 falls below it."""
    write_scenes(workplace, 48, greys=(255, 150))
    printed = command(f"{STRESS} --conditions overexposed,darker --severities 1,5 --reference a")
    found, changes = result(), by_place(result().changes)
    assert {(each.condition, each.metric, round(each.value, 6)) for each in found.findings} == {
        ("darker 1", "bAP", 1),
        ("darker 1", "miss_rate", -1),
    }
    assert [changes["darker 5", group, "miss_rate"].value for group in ("a", "b", "a - b")] == [1, 1, 0]
    assert len(found.tested) == 8
    expected = multipletests([each.p_uncorrected for each in found.tested], method="holm")[1]
    np.testing.assert_allclose([each.p for each in found.tested], expected)
    page = Path("out/report.html").read_text()
    assert all("A gap changes under 1 of 4 conditions: darker 1." in " ".join(text.split()) for text in (printed, page))
    clean, degraded = answers(found)["quality"]
    assert (clean.tone, degraded.tone, found.clean_gaps) == ("neutral", "alert", []) and "darker 5" in degraded.rest
    assert "darker 1" not in degraded.rest and page.count('class="answer"') == 3
    assert page.count('<figure class="chart">') == 4
    assert len(Path("out/stress.csv").read_text().splitlines()) == 1 + len(found.levels) + len(found.changes)


def test_a_model_that_ignores_its_input_shows_no_change(workplace, command):
    labels = write_scenes(workplace, 42)
    boxes = [[x, y, x + w, y + h] for x, y, w, h in (each["bbox"] for each in labels["annotations"][:9])]
    Path("finder.py").write_text(f"def detect(image):\n    return dict(boxes={boxes}, scores=[0.9, 0.7, 0.4] * 3)")
    assert "No value changes" in " ".join(command(f"{STRESS} --severities 5").split())
    assert len(result().conditions) == 6
    assert all(0 < each.value < 1 for each in result().levels if not each.is_gap)
    assert {each.value for each in result().changes} == {0}
    assert [each.p for each in result().tested] == [1] * 12


def test_no_change_in_a_model_that_misses_everyone_is_no_good_news(workplace, command):
    write_scenes(workplace, 42)
    Path("finder.py").write_text("def detect(image):\n    return dict(boxes=[[1, 1, 9, 9]], scores=[0.9])")
    printed = command(f"{STRESS} --conditions darker --severities 1")
    said = answers(result())
    assert [(one.lead, one.tone) for one in said["quality"]] == [("Poor for everyone.", "alert")] * 2
    assert all(
        "Poor for everyone." in " ".join(text.split()) for text in (printed, Path("out/report.html").read_text())
    )


def test_a_killed_run_resumes_and_gives_the_same_result(scenes, command):
    line = f"{STRESS} --conditions noisy --severities 4,5"
    Path("kill").write_text("20")
    assert in_new_process(*line.split()).returncode == -signal.SIGKILL
    assert calls() == 20 and not Path("out").exists()
    Path("kill").unlink()
    assert "too few people" in " ".join(command(line).split())
    resumed = result()
    assert not resumed.tested
    assert calls() == 3 + 36 - 19
    command(f"{line} --fresh")
    assert (calls(), result().levels) == (36, resumed.levels)

    # Another seed draws other noise, so it takes nothing from a killed run.
    Path("kill").write_text("20")
    assert in_new_process(*line.split()).returncode == -signal.SIGKILL and calls() == 20
    Path("kill").unlink()
    command(f"{line} --seed 1")
    assert calls() == 36


def test_partial_labels_are_judged_by_recall_and_names_stay_text(workplace, command):
    write_scenes(workplace)
    Path("labels.json").write_text(Path("labels.json").read_text().replace('"a"', '"<i>$a$"'))
    command(f"{STRESS} --conditions darker --severities 1 --partial-labels")
    assert result().metrics == ["AR", "miss_rate"]
    assert "<i>$a$" not in Path("out/report.html").read_text()


def test_without_groups_everyone_is_plotted(scenes, command):
    printed = command(f"{STRESS.replace('--attribute site', '')} --conditions darker --severities 5")
    assert "no two groups" in printed
    assert by_place(result().changes)["darker 5", "all", "miss_rate"].value == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--conditions foggy", "Choose among darker"),
        ("--severities 6", "Give 1 to 5"),
        ("--attribute nothing", "nothing"),
        ("--out labels.json", "is a file"),
        ("--out .", "report.html was not written by `pi-mmdet stress`"),
    ],
)
def test_bad_input_is_refused_before_the_model_runs(flags, message, scenes, command):
    Path("report.html").write_text("mine")
    assert message in command(f"{STRESS} {flags}", status=2)
    assert calls() == 0


def test_the_first_version_of_the_file_opens(tmp_path):
    sample = ROOT / "tests/samples/stress_v1.json"
    assert "A gap changes under darker 1." in page_html(read_result(sample))
    (tmp_path / "later.json").write_text(json.dumps(json.loads(sample.read_text()) | {"version": 2}))
    with pytest.raises(pi_mmdet.InputError, match="has version 2"):
        read_result(tmp_path / "later.json")
