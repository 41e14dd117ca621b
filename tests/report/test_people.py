"""`people.csv`, `false_positives.csv`, and their export as COCO."""

import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO

import pi_mmdet
from pi_mmdet import AuditResult, InputError
from pi_mmdet.audit.running import measure
from pi_mmdet.cli import main
from pi_mmdet.core.settings import Settings
from tests.oracle import countable, make_detections, make_labels, matches_against_everyone, random_scenes, row_of
from tests.report.audits import HEIGHT, WIDTH, detect, scenes, write_images

TABLES = {"people.csv", "false_positives.csv"}


def numbered_scenes(seed):
    labels, detections = random_scenes(seed)
    boxes = labels.boxes.assign(label_id=[str(row) for row in range(len(labels.boxes))])
    return dataclasses.replace(labels, boxes=boxes), detections


def failures(*arguments):
    return main(["failures", *map(str, arguments)])


def attributes_in(path):
    return pd.DataFrame([each["attributes"] for each in COCO(path).anns.values()])


def test_people_csv_reproduces_the_outcomes_and_the_miss_rate_in_results_csv(full_folder):
    people = pd.read_csv(full_folder / "people.csv", dtype={"occluded": str})
    results = pd.read_csv(full_folder / "results.csv")
    assert list(people)[:11] == ["run", "image", "label_id", "group", "outcome", "iou", "score", "x", "y", "w", "h"]
    outcomes = ["undetected", "low_score", "loose", "found"]
    derived = np.select([people["iou"].isna(), people["score"] < 0.5, people["iou"] < 0.75], outcomes[:3], "found")
    people["kind"] = people["cause"].fillna(people["outcome"])
    assert list(derived) == list(people["kind"]) and set(derived) == set(outcomes)
    rows = results[results["metric"].isin([*outcomes, "miss_rate"]) & ~results["is_gap"]]
    assert len(rows) == 2 * 5 * 3 * 5
    for row in rows.itertuples():
        own = people[(people["run"] == row.run) & ((people["group"] == row.group) | (row.group == "all"))]
        if row.slice != "all":
            own = own[own[row.slice.split("=")[0]] == row.slice.split("=")[1]]
        share = (own["outcome"] == "missed" if row.metric == "miss_rate" else own["kind"] == row.metric).mean()
        assert (len(own), share) == (row.people, pytest.approx(row.value, abs=1e-12))


@pytest.mark.parametrize("seed", range(4))
def test_both_tables_are_pycocotools_matches(seed):
    labels, detections = numbered_scenes(seed)
    result = pi_mmdet.audit(labels, detections, resamples=0)
    matches = matches_against_everyone(labels, detections)
    hits = {at: matches[matches["is_hit"] & (matches["threshold"] == at)].set_index("row") for at in (0, 5)}
    assert sorted(map(int, result.people["label_id"])) == list(np.flatnonzero(countable(labels)))
    for person in result.people.itertuples():
        at_50, at_75 = (
            tuple(table.loc[row, ["iou", "score"]]) if (row := int(person.label_id)) in table.index else None
            for table in hits.values()
        )
        if at_50 is None:
            assert (person.outcome, person.cause) == ("missed", "undetected") and np.isnan(
                [person.iou, person.score]
            ).all()
        elif at_75 and min(at_50[1], at_75[1]) >= 0.5:
            assert person.outcome == "found" and person.iou >= 0.75 and (person.iou, person.score) in (at_50, at_75)
        else:
            assert (person.outcome, person.iou, person.score) == ("loose" if at_50[1] >= 0.5 else "missed", *at_50)
            assert (person.cause == "low_score") == (at_50[1] < 0.5)

    wrong = matches[~matches["is_hit"] & (matches["threshold"] == 0) & (matches["score"] >= 0.5)]
    listed = result.false_positives
    owners = [-1 if pd.isna(owner) else int(owner) for owner in listed["owner"]]
    assert sorted(zip(listed["score"], owners, strict=True)) == sorted(zip(wrong["score"], wrong["row"], strict=True))
    assert len(listed) == pytest.approx(row_of(result, "all", "fppi")["value"] * len(labels.images))


def test_each_kind_of_false_positive_by_hand():
    labels = make_labels([0], [[0, 0, 10, 10]], 2, {"skin_tone": ["DS"]}, {"camera": ["front", "rear"]})
    boxes = [[0, 0, 10, 6, 0.9], [0, 0, 10, 8, 0.8], [0, 0, 10, 4, 0.7], [0, 0, 10, 2, 0.6], [0, 0, 10, 4, 0.4]]
    detections = make_detections([[0, *box] for box in boxes])
    result = pi_mmdet.audit(labels, detections, resamples=0)
    # The loose box takes the person at IoU 0.5. The tight one is then a duplicate, and yet finds them at 0.75.
    assert result.people[["outcome", "iou", "score"]].values.tolist() == [["found", 0.8, 0.8]]
    assert result.false_positives[["kind", "group", "iou", "owner_h", "camera"]].astype(object).fillna(
        ""
    ).values.tolist() == [
        ["duplicate", "DS", 0.8, 10, "front"],
        ["loose", "DS", 0.4, 10, "front"],
        ["background", "", "", "", "front"],
    ]
    by_camera = pi_mmdet.audit(labels, detections, resamples=0, attribute="camera")
    assert list(by_camera.false_positives["group"]) == ["front"] * 3


def test_nobody_is_missed_in_an_image_that_the_model_skipped():
    labels = make_labels([0, 1], [[0, 0, 10, 10]] * 2, 2, {"skin_tone": ["DS", None]})
    detections = dataclasses.replace(make_detections([]), skips_uncounted=True)
    assert list(pi_mmdet.audit(labels, detections, resamples=0).people["image"]) == ["00000.jpg"]


def test_an_attribute_never_replaces_a_column_here_or_in_the_coco_file(tmp_path):
    names = {"group": ["a"], "attribute_group": ["b"], "score": [7.0], "bbox": ["c"], "=code": ["007"]}
    labels = make_labels([0], [[0, 0, 10, 10]], 1, {"skin_tone": ["DS"], **names})
    result = pi_mmdet.audit(labels, make_detections([[0, 0, 0, 10, 10, 0.25]]), resamples=0, out=tmp_path)
    expected = {"group": "DS", "attribute_attribute_group": "a", "attribute_group": "b", "=code": "007"}
    expected |= {"score": 0.25, "attribute_score": 7.0}
    for each in (result, AuditResult.load(tmp_path / "audit.json")):
        assert each.people.iloc[0][list(expected)].to_dict() == expected
    attributes = attributes_in(result.export_coco(tmp_path / "a.json", image_size=(20, 20))).iloc[0]
    assert "bbox" not in attributes and attributes["attribute_bbox"] == "c"


@pytest.mark.parametrize("flag", ["--no-people", "--no-gallery"])
def test_either_flag_leaves_both_tables_out_and_removes_earlier_ones(flag, tmp_path, capsys):
    labels = scenes({"LS": 9, "DS": 9})
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "found.json").write_text(json.dumps(detect(labels)))
    out = tmp_path / "out"
    command = ["audit", str(tmp_path / "labels.json"), str(tmp_path / "found.json"), "--out", str(out)]
    assert main(command) == 0 and {path.name for path in out.iterdir()} >= TABLES
    assert "1.jpg" not in (out / "audit.json").read_text() + (out / "report.html").read_text()
    assert main([*command, flag]) == 0 and not TABLES & {path.name for path in out.iterdir()}
    assert failures(out, "--out", tmp_path / "a.json") == 2 and "--no-people" in capsys.readouterr().err


def test_partial_labels_have_no_false_positives(tmp_path):
    pi_mmdet.audit(*random_scenes(0), resamples=0, out=tmp_path)
    pi_mmdet.audit(*random_scenes(0), resamples=0, out=tmp_path, partial_labels=True)
    result = AuditResult.load(tmp_path / "audit.json")
    assert len(result.people) and result.false_positives is None and not (tmp_path / "false_positives.csv").exists()


def test_simulations_list_nobody():
    labels, detections = random_scenes(0)
    result = measure(labels, [detections], Settings(resamples=0))
    assert result.people is None and result.false_positives is None


@pytest.mark.parametrize("name", ["full", "hostile"])
def test_loading_and_saving_again_keeps_both_tables(name, request, tmp_path):
    result = request.getfixturevalue(name)
    result.save(tmp_path)
    before = {table: (tmp_path / table).read_bytes() for table in TABLES}
    loaded = AuditResult.load(tmp_path / "audit.json")
    pd.testing.assert_frame_equal(loaded.people, result.people, check_dtype=False, check_exact=True)
    for again, folder in [(loaded, tmp_path / "copy"), (loaded, tmp_path)]:
        again.save(folder)
        assert {table: (folder / table).read_bytes() for table in TABLES} == before
    alone = AuditResult.load(shutil.copy(tmp_path / "audit.json", tmp_path.parent / f"{name}.json"))
    assert alone.people is None
    alone.save(tmp_path)
    assert {table: (tmp_path / table).read_bytes() for table in TABLES} == before


def test_another_audits_people_are_not_loaded(plain, full_folder, tmp_path):
    plain.save(tmp_path)
    shutil.copy(full_folder / "people.csv", tmp_path)
    assert AuditResult.load(tmp_path / "audit.json").people is None


def test_the_default_export_is_the_last_runs_misses_with_their_ids(full, full_folder, tmp_path):
    assert failures(full_folder, "--group", "ds", "--out", tmp_path / "a.json") == 0
    coco = COCO(tmp_path / "a.json")
    truth = {each["id"]: each for each in scenes({"LS": 150, "DS": 60, "unknown": 9, None: 12})["annotations"]}
    assert len(coco.anns) == round(60 * row_of_run(full, "second", "DS", "miss_rate"))
    for number, each in coco.anns.items():
        assert each["bbox"] == truth[number]["bbox"] and coco.cats[each["category_id"]]["name"] == "person"
        assert each["attributes"].items() >= truth[number]["attributes"].items()
        assert coco.imgs[each["image_id"]]["file_name"] == f"{truth[number]['image_id']}.jpg"


def row_of_run(result, run, group, metric):
    return result.results.set_index(["run", "slice", "group", "metric"]).loc[(run, "all", group, metric), "value"]


def test_the_command_and_python_choose_the_same_rows(full, full_folder, tmp_path):
    options = ["--outcome", "loose", "--kind", "all", "--run", "first", "--where", "time_of_day=DAYTIME"]
    assert failures(full_folder, *options, "--where", "score>=0.6", "--out", tmp_path / "a.json") == 0
    common = "run == 'first' and time_of_day == 'daytime' and score >= 0.6"
    rows = full.people.query(f"{common} and outcome == 'loose'"), full.false_positives.query(common)
    assert all(map(len, rows))
    assert full.export_coco(tmp_path / "b.json", *rows).read_text() == (tmp_path / "a.json").read_text()
    assert len(COCO(tmp_path / "a.json").anns) == sum(map(len, rows))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--group", "XS"], "which has: LS, DS"),
        (["--run", "third"], "which has: first, second"),
        (["--where", "hat=true"], "no column 'hat'"),
        (["--where", "h>tall"], "holds numbers"),
        (["--where", "occluded>1"], "holds text"),
    ],
)
def test_a_choice_that_cannot_be_met_is_explained(full_folder, tmp_path, capsys, options, said):
    assert failures(full_folder, *options, "--out", tmp_path / "a.json") == 2
    assert said in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_images_give_the_sizes_and_paths_that_the_labels_lack(tmp_path):
    labels = scenes({"LS": 3})
    write_images(labels, tmp_path / "images" / "val")
    labels["images"] = [{"id": 1, "file_name": "1.jpg"}]
    result = pi_mmdet.audit(labels, detect(labels), resamples=0)
    with pytest.raises(InputError, match="--image-size"):
        result.export_coco(tmp_path / "a.json", result.people)
    coco = COCO(result.export_coco(tmp_path / "a.json", result.people, images=tmp_path / "images"))
    assert coco.imgs == {1: {"id": 1, "file_name": "val/1.jpg", "width": WIDTH, "height": HEIGHT}}
    assert not COCO(result.export_coco(tmp_path / "b.json", result.people[:0])).anns
