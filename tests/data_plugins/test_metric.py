import contextlib
import io
import json
import multiprocessing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.dataset import DefaultSampler
from mmengine.evaluator import Evaluator
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pi_mmdet
from pi_mmdet import InputError
from pi_mmdet.plugins.evaluation import GroupedCocoMetric, PersonDetections
from pi_mmdet.report.scalars import passed_gates
from tests.data_plugins.files import LOAD, PACK, coco_config, people, write_coco
from tests.data_plugins.scripted import ScriptedDetector, loader, run_test, runner

CLASSES = dict(classes=("car", "person"))
IMAGES = 31


def street(folder, seed):
    """Overlapping people, crowds, ignored people, empty images and tied scores: the labels, and a detector's script."""
    rng = np.random.default_rng(seed)
    images, script = [], {}
    for image in range(IMAGES):
        boxes, rows = [], [[*rng.integers(0, 20, 2), *rng.integers(25, 48, 2), rng.integers(1, 9) / 8, 1]]
        for _ in range(rng.integers(5)):
            x, y, w, h = (4 * rng.integers((0, 0, 4, 4), (5, 4, 8, 8))).tolist()
            flags = {"iscrowd": int(rng.random() < 0.06), "ignore": int(rng.random() < 0.06)}
            tone = rng.choice(["LS", "LS", "DS", "unknown", None])
            tone = None if flags["iscrowd"] else tone
            boxes.append({"bbox": [x, y, w, h], "skin_tone": tone, "occluded": bool(rng.random() < 0.4), **flags})
            for label in rng.choice(2, rng.integers(4), p=(0.2, 0.8)):
                rows.append(
                    [*(np.array([x, y, x + w, y + h]) + rng.integers(-8, 9, 4) / 4), rng.integers(3, 9) / 8, label]
                )
        images.append([{**box, "category": "person"} for box in boxes])
        script[f"{image}.png"] = np.array(rows, float).tolist()
    times = rng.choice(["daytime", "night"], IMAGES).tolist()
    return write_coco(folder, images, categories=CLASSES["classes"], timeofday=times), script


def pycocotools_ap(labels, script, counted, images):
    """AP, AP50 and AP75 on `images`, with everyone whom `counted(annotation)` refuses ignored."""
    truth = COCO()
    truth.dataset = {**json.loads(labels.read_text()), "info": {}}
    for box in truth.dataset["annotations"]:
        box["area"] = box["area"] if counted(box) and not box["ignore"] else -1
    found = [
        {"image_id": int(Path(name).stem) + 1, "category_id": label + 1, "bbox": [x, y, x2 - x, y2 - y], "score": score}
        for name, rows in script.items()
        for x, y, x2, y2, score, label in rows
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.params.imgIds, evaluation.params.catIds = sorted(images), [2]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return pytest.approx(evaluation.stats[:3].tolist(), abs=1e-9)


def images_with(labels, counted):
    boxes = json.loads(labels.read_text())["annotations"]
    return {box["image_id"] for box in boxes if counted(box) and not box["ignore"] and not box["iscrowd"]}


def toned(*tones):
    return lambda box: box["skin_tone"] in tones


def three(figures, name, suffix=""):
    return [figures[f"inequity/{name}/{metric}{suffix}"] for metric in ("AP", "AP50", "AP75")]


def dataset_of(labels, **options):
    return coco_config(labels, **{"test_mode": True, "metainfo": CLASSES, **options})


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return street(tmp_path_factory.mktemp("street"), 0)


@pytest.fixture
def no_page(monkeypatch):
    """Drawing the page is most of the cost of these tests, and only some of them read it."""
    monkeypatch.setattr("pi_mmdet.report.views.page.page_html", lambda *_, **__: "")


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_figures_equal_pycocotools(tmp_path, seed, no_page):
    labels, script = street(tmp_path, seed)
    items = dict(metric_items="AP,AP50,AP75,AP_shared,AP50_shared,AP75_shared", slice_items="AP,AP50,AP75")
    figures, _ = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels), **items)

    assert three(figures, "all") == pycocotools_ap(labels, script, bool, range(1, IMAGES + 1))
    shared = images_with(labels, toned("LS", "DS"))
    for tone in ("LS", "DS"):
        assert three(figures, tone) == pycocotools_ap(labels, script, toned(tone), images_with(labels, toned(tone)))
        assert three(figures, tone, "_shared") == pycocotools_ap(labels, script, toned(tone), shared)
    assert three(figures, "LS-DS") == pytest.approx(np.subtract(three(figures, "LS"), three(figures, "DS")))

    def visible(box):
        return box["skin_tone"] == "DS" and not box["occluded"]

    assert three(figures, "occluded=false/DS") == pycocotools_ap(labels, script, visible, images_with(labels, visible))
    nights = {image["id"] for image in json.loads(labels.read_text())["images"] if image["timeofday"] == "night"}
    at_night = nights & images_with(labels, toned("LS"))
    assert three(figures, "time_of_day=night/LS") == pycocotools_ap(labels, script, toned("LS"), at_night)


@pytest.mark.parametrize(("max_gap", "passed"), [(0.1, 0), (100, 1)])
def test_the_gate_is_logged(tmp_path, no_page, max_gap, passed):
    box = {"category": "person", "bbox": [4, 4, 20, 30]}
    images = [[box | {"skin_tone": tone}] for tone in ["LS", "DS"] * 30]
    labels = write_coco(tmp_path, images, categories=CLASSES["classes"])
    script = {f"{image}.png": [[4, 4, 24, 34, 0.9, 1]] for image in range(60) if image % 3}
    figures, metric = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels), resamples=200, max_gap=max_gap)
    assert figures["inequity/gate_passed"] == passed == passed_gates(figures)
    assert metric.logged_names().keys() == figures.keys()


@pytest.mark.parametrize("script", [{}, {"0.png": [[4, 4, 24, 34, 0.9, 1]]}], ids=["nobody", "somebody"])
def test_a_model_that_detects_nobody_gets_a_warning(tmp_path, no_page, script):
    box = {"category": "person", "bbox": [4, 4, 20, 30]}
    labels = write_coco(tmp_path, [[box | {"skin_tone": tone}] for tone in ("LS", "DS")], categories=CLASSES["classes"])
    _, metric = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels), resamples=0)
    assert any("detected no person" in note.text for note in metric.result.notes) == (not script)


def test_with_partial_labels_recall_is_logged_in_place_of_ap(tmp_path, no_page):
    box = {"category": "person", "bbox": [4, 4, 20, 30], "occluded": False}
    images = [[box | {"skin_tone": tone}] for tone in ["LS", "DS"] * 30]
    labels = write_coco(tmp_path, images, categories=CLASSES["classes"])
    script = {f"{image}.png": [[4, 4, 24, 34, 0.9, 1]] for image in range(60) if image % 4 != 1}
    options = dict(partial_labels=True, resamples=50)
    values, metric = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels), **options)
    assert next(iter(values.items())) == ("inequity/all/AR", 0.75)
    assert [values[f"inequity/{name}/AR"] for name in ("LS", "DS", "LS-DS", "occluded=false/DS")] == [1, 0.5, 0.5, 0.5]
    assert values["inequity/LS-DS/AR_low"] < 0.5 < values["inequity/LS-DS/AR_high"]
    assert metric.logged_names().keys() == values.keys()


PERSON, PHANTOM = [4, 4, 24, 34, 0.9, 1], [40, 4, 60, 34, 0.9, 1]


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    """Two cameras take turns. Images 0 to 79 hold one person, and images 80 to 159 nobody."""
    box = {"category": "person", "bbox": [4, 4, 20, 30]}
    images = [[box | {"skin_tone": tone}] for tone in ["LS", "LS", "DS", "DS"] * 20] + [[]] * 80
    folder = tmp_path_factory.mktemp("cameras")
    return write_coco(folder, images, categories=CLASSES["classes"], camera=["front", "rear"] * 80)


def finding(images):
    return ScriptedDetector({f"{image}.png": [PERSON] for image in images})


def saved_run(folder, labels, images, **dataset):
    run_test(folder, finding(images), dataset_of(labels, **dataset))
    return folder / "audit/detections.json"


@pytest.mark.parametrize("dataset", [{}, {"skip_uncounted": True}, {"indices": list(range(10, 130))}])
def test_the_gates_and_the_logged_values_are_the_candidates(cameras, tmp_path, no_page, dataset):
    good, poor = range(80), range(0, 80, 5)
    data, gates = dataset_of(cameras, **dataset), dict(reference="LS", resamples=100, max_miss_rate=30)
    alone, _ = run_test(tmp_path / "alone", finding(good), data, **gates)

    baseline = saved_run(tmp_path / "poor", cameras, poor)
    better, metric = run_test(tmp_path / "better", finding(good), data, baseline=baseline, max_drop=15, **gates)
    # max_drop guards everyone and the false positives, so it cannot pass where images were skipped.
    passes = "skip_uncounted" not in dataset
    assert better == pytest.approx(alone | {"inequity/gate_passed": float(passes)}, nan_ok=True)
    assert metric.logged_names().keys() == better.keys()
    assert pi_mmdet.AuditResult.load(tmp_path / "better/audit/audit.json").passed == passes
    changes = metric.result.comparisons.set_index(["group", "metric"])["value"]
    seen = [image for image in dataset.get("indices", good) if image < 80 and image % 4 < 2]
    assert changes["LS", "miss_rate"] == pytest.approx(-np.mean([image not in poor for image in seen]))
    assert ("all" in changes) != ("skip_uncounted" in dataset)

    baseline = saved_run(tmp_path / "good", cameras, good)
    worse, _ = run_test(tmp_path / "worse", finding(poor), data, baseline=baseline, resamples=100, max_drop=15)
    assert not passed_gates(worse) and worse["inequity/LS/miss_rate"] > 0.7


def test_a_baseline_that_cannot_serve_is_refused_before_inference(cameras, tmp_path, no_page):
    whole = saved_run(tmp_path / "whole", cameras, range(80))
    skipping = saved_run(tmp_path / "skipping", cameras, range(80), skip_uncounted=True)
    part = saved_run(tmp_path / "part", cameras, range(80), indices=list(range(40, 120)))
    empty = saved_run(tmp_path / "empty", cameras, [])
    part.write_text(part.read_text().replace("79.png", "100.png"))
    content, model = whole.read_bytes(), finding(range(80))
    for folder, baseline, skips, message in [
        ("new", None, False, "max_drop needs a model to compare with"),
        ("new", tmp_path / "absent.json", False, "absent.json is not a file"),
        ("new", empty, False, "holds no detection"),
        ("new", skipping, False, "does not cover every image"),
        ("new", part, True, "does not cover every image"),
        ("whole", whole, False, "would be overwritten"),
    ]:
        with pytest.raises(InputError, match=message):
            data = dataset_of(cameras, skip_uncounted=skips)
            run_test(tmp_path / folder, model, data, baseline=baseline, max_drop=15, resamples=50)
    assert not model.seen and whole.read_bytes() == content
    data = dataset_of(cameras, skip_uncounted=True)
    _, metric = run_test(tmp_path / "new", model, data, baseline=skipping, max_drop=15, resamples=50)
    (gate,) = metric.result.gates
    assert gate.outcome == "inconclusive" and "skip_uncounted=False" in gate.sentence


def test_phantoms_in_empty_images_fail_the_gate_and_skipping_those_images_does_not_pass_it(cameras, tmp_path, no_page):
    def tested(phantoms, skips):
        model = finding(range(80))
        for image in phantoms:
            model.script.setdefault(f"{image}.png", []).append(PHANTOM)
        data = dataset_of(cameras, attribute="camera", skip_uncounted=skips)
        figures, metric = run_test(tmp_path, model, data, resamples=200, max_gap=20)
        return figures["inequity/findings"], figures["inequity/gate_passed"], metric.result

    assert tested([], skips=False)[:2] == (0, 1)
    assert tested(range(81, 160, 2), skips=False)[:2] == (1, 0)
    # Each camera has as many phantoms, but only the rear camera's are in images with people.
    balanced = [*range(1, 80, 2), *range(80, 160, 2)]
    assert tested(balanced, skips=False)[:2] == (0, 1)
    findings, passed, result = tested(balanced, skips=True)
    assert (findings, passed) == (0, 0) and "skip_uncounted=False" in result.gates[0].sentence
    assert not result.results["metric"].str.startswith("background").any()


def test_the_files_are_those_of_an_audit_of_the_saved_detections(scene, tmp_path, log):
    labels, script = scene
    figures, metric = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels), resamples=50, gallery=4)
    folder = tmp_path / "audit"
    options = dict(by=["occluded", "time_of_day"], resamples=50, images=labels.parent / "images", gallery=4)
    again = pi_mmdet.audit(labels, folder / "detections.json", **options)

    pd.testing.assert_frame_equal(metric.result.results, again.results)
    assert (metric.result.verdicts, metric.result.sources) == (again.verdicts, again.sources)
    assert pi_mmdet.AuditResult.load(folder / "audit.json").headline == again.headline
    assert len(pd.read_csv(folder / "results.csv")) == len(again.results)
    assert len(metric.result.examples) == 4
    assert metric.logged_names() == {name: "LS-DS" in name for name in figures}
    assert "data:image/" in (folder / "report.html").read_text()
    assert repr(again) in log[-1]
    assert str(folder / "report.html") in log[-1]


def test_a_stock_dataset_with_a_group_table(scene, tmp_path, no_page):
    labels, script = scene
    boxes = json.loads(labels.read_text())["annotations"]
    rows = [f"{box['image_id'] - 1}.png,{box['id']},{'odd' if box['id'] % 2 else 'even'}" for box in boxes]
    (tmp_path / "lots.csv").write_text("\n".join(["image,label_id,lot", *rows]))
    stock = dataset_of(labels, type="CocoDataset")
    figures, metric = run_test(
        tmp_path,
        ScriptedDetector(script),
        stock,
        groups=str(tmp_path / "lots.csv"),
        attribute="lot",
        assume="crowds-are-crowds",
    )

    def odd(box):
        return box["id"] % 2

    assert three(figures, "odd") == pycocotools_ap(labels, script, odd, images_with(labels, odd))
    assert metric.result.settings.images == str(labels.parent / "images")


def test_people_are_found_by_name_among_the_models_classes(scene, tmp_path, no_page):
    labels, script = scene
    as_coco = {name: [[*row[:5], {1: 0, 0: 1}[row[5]]] for row in rows] for name, rows in script.items()}
    expected = pycocotools_ap(labels, script, bool, range(1, IMAGES + 1))
    figures, _ = run_test(tmp_path, ScriptedDetector(as_coco), dataset_of(labels, metainfo=dict(classes="coco")))
    assert three(figures, "all") == expected
    figures, _ = run_test(tmp_path, ScriptedDetector(as_coco), dataset_of(labels), model_classes=("Pedestrian", "bus"))
    assert three(figures, "all") == expected


def test_a_subset_is_scored_on_its_own_images_and_says_so(scene, tmp_path, log, no_page):
    labels, script = scene
    chosen = list(range(IMAGES - 1, 5, -2))
    figures, metric = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels, indices=chosen))
    ids = {index + 1 for index in chosen}
    assert three(figures, "all") == pycocotools_ap(labels, script, bool, ids)
    assert three(figures, "LS") == pycocotools_ap(labels, script, toned("LS"), ids & images_with(labels, toned("LS")))
    assert f"only {len(chosen)} of the {IMAGES} images" in metric.result.notes[0].text
    assert metric.result.notes[0].text in log


@pytest.mark.parametrize("attribute", ["skin_tone", "time_of_day"])
def test_skipping_uncounted_images_leaves_out_only_what_needs_them(scene, tmp_path, attribute, request):
    if attribute != "skin_tone":
        request.getfixturevalue("no_page")
    labels, script = scene
    model = ScriptedDetector(script)
    options = dict(resamples=50, attribute=attribute)
    figures, skipping = run_test(
        tmp_path, model, dataset_of(labels, skip_uncounted=True, attribute=attribute), **options
    )
    assert "\ndetections,all,all," not in (tmp_path / "audit/results.csv").read_text()
    request.getfixturevalue("no_page")
    _, whole = run_test(tmp_path, ScriptedDetector(script), dataset_of(labels), **options)

    assert len(model.seen) == len(images_with(labels, toned("LS", "DS") if attribute == "skin_tone" else bool)) < IMAGES
    assert not any("/all/" in name for name in figures)
    got = skipping.result.results
    expected = whole.result.results.query("group != 'all' and not metric.str.match('background|log_average')")
    expected = expected.reset_index(drop=True)
    needs_every_image = got["metric"] == "miss_rate_at_fppi"
    assert got.loc[needs_every_image, "value"].isna().all() and got.loc[needs_every_image, "reason"].all()
    pd.testing.assert_frame_equal(got[~needs_every_image], expected[~needs_every_image])
    assert skipping.result.verdicts == whole.result.verdicts


def test_no_detection_is_ap_0_and_nobody_counted_is_no_figure(tmp_path, log, no_page):
    labels = write_coco(tmp_path, [people(None), people("LS", "DS")])
    diverged = ScriptedDetector({"1.png": [[float("nan"), 0, 5, 5, 0.9, 0]]})
    figures, _ = run_test(tmp_path, diverged, coco_config(labels, test_mode=True), slice_items="AP_75")
    assert any("AP_75 is not logged" in message for message in log)
    assert three(figures, "DS") == [0, 0, 0]
    assert any("1 detections are not finite" in message for message in log)
    figures, _ = run_test(tmp_path, diverged, coco_config(labels, test_mode=True, indices=1))
    assert figures == {}
    assert "nothing to audit" in log[-1]


def test_each_image_must_have_the_size_that_its_labels_state(tmp_path, no_page):
    labels = write_coco(tmp_path, [people("LS"), people("DS")])
    stock = coco_config(labels, type="CocoDataset", test_mode=True, metainfo=dict(classes=("person",)))
    Image.new("RGB", (48, 64)).save(tmp_path / "images/1.png")
    _, metric = run_test(tmp_path, ScriptedDetector({}), stock)
    assert any("1 images, such as 1.png, were loaded with" in note.text for note in metric.result.notes)
    Image.new("RGB", (32, 24)).save(tmp_path / "images/1.png")
    with pytest.raises(InputError, match="1.png is 32x24 pixels, but .* 64x48"):
        run_test(tmp_path, ScriptedDetector({}), stock)


@pytest.mark.parametrize("kind", ["GroupedDataset", "CocoDataset"])
def test_the_dataset_and_the_metric_refuse_a_shrunk_image_whose_labels_state_no_size(tmp_path, kind):
    labels = write_coco(tmp_path, [[{"bbox": [50, 4, 10, 20], "skin_tone": tone} for tone in ("LS", "DS")]])
    content = json.loads(labels.read_text())
    del content["images"][0]["width"], content["images"][0]["height"]
    (tmp_path / "no_sizes.json").write_text(json.dumps(content))
    Image.new("RGB", (32, 24)).save(tmp_path / "images/0.png")
    own = tmp_path / "no_sizes.json" if kind == "GroupedDataset" else labels
    dataset = coco_config(own, type=kind, test_mode=True, metainfo=dict(classes=("person",)))
    with pytest.raises(InputError, match="0.png is 32x24 pixels, but .* has 2 boxes wholly outside it"):
        run_test(tmp_path, ScriptedDetector({}), dataset, ann_file=str(tmp_path / "no_sizes.json"))


def evaluate_on_rank(rank, ranks, scene, folder):
    labels, script = scene
    if ranks > 1:
        torch.distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=ranks)
    dataset = DATASETS.build(dataset_of(labels))
    metric = GroupedCocoMetric(out_dir=folder / f"on-{ranks}", resamples=0, gallery=0)
    metric.dataset_meta = dataset.metainfo
    for index in DefaultSampler(dataset, shuffle=ranks > 1, seed=0):
        samples = ScriptedDetector(script)(None, [dataset[index]["data_samples"]], "predict")
        metric.process(None, [sample.to_dict() for sample in samples])
    (folder / f"{rank}-of-{ranks}.json").write_text(json.dumps(metric.evaluate(len(dataset))))


def test_three_ranks_with_padding_give_the_figures_of_one(scene, tmp_path, no_page):
    evaluate_on_rank(0, 1, scene, tmp_path)
    context = multiprocessing.get_context("fork")
    workers = [
        context.Process(target=evaluate_on_rank, args=(rank, 3, scene, tmp_path), daemon=True) for rank in range(3)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        # Only a guard against ranks that wait for each other for ever.
        worker.join(120)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    for rank in range(3):
        assert (tmp_path / f"{rank}-of-3.json").read_text() == (tmp_path / "0-of-1.json").read_text()
    assert (tmp_path / "on-3/detections.json").read_bytes() == (tmp_path / "on-1/detections.json").read_bytes()


def test_validation_reaches_tensorboard_and_save_best(scene, tmp_path, no_page):
    labels, script = scene
    runner(
        tmp_path,
        ScriptedDetector(script, drift=2),
        train_dataloader=loader(coco_config(labels, metainfo=CLASSES), "GroupBalancedSampler"),
        train_cfg=dict(by_epoch=False, max_iters=2, val_interval=1),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
        val_dataloader=loader(dataset_of(labels)),
        val_evaluator=dict(type="GroupedCocoMetric", resamples=50, gallery=0),
        val_cfg={},
        default_hooks=dict(
            checkpoint=dict(type="CheckpointHook", by_epoch=False, save_best="inequity/DS/AP", rule="greater"),
            logger=dict(type="LoggerHook", log_metric_by_epoch=False),
        ),
        log_processor=dict(by_epoch=False),
        visualizer=dict(type="Visualizer", name=str(tmp_path), vis_backends=[dict(type="TensorboardVisBackend")]),
    ).train()

    (events,) = tmp_path.glob("*/vis_data/events.*")
    board = EventAccumulator(str(events)).Reload()
    audits = [pd.read_csv(tmp_path / f"audit/iter_{step}/results.csv", index_col=[1, 2, 3]) for step in (1, 2)]
    logged = {
        "LS/AP": ("all", "LS", "AP", "value"),
        "DS/AP": ("all", "DS", "AP", "value"),
        "LS-DS/AP": ("all", "LS - DS", "AP", "value"),
        "LS-DS/bAP_low": ("all", "LS - DS", "bAP", "low"),
        # mmengine would average this one over both validations, for the `time` in its name.
        "time_of_day=night/LS/AP": ("time_of_day=night", "LS", "AP", "value"),
    }
    for name, (*row, column) in logged.items():
        points = board.Scalars(f"inequity/{name}")
        assert [point.step for point in points] == [1, 2]
        assert [point.value for point in points] == pytest.approx([each[column][tuple(row)] for each in audits])
        assert points[0].value != points[1].value
    assert [path.name for path in tmp_path.glob("best_*")] == ["best_inequity_DS_AP_iter_1.pth"]


@pytest.mark.parametrize("batch_sampler", [None, dict(type="AspectRatioBatchSampler")])
def test_training_by_epochs_ends_with_the_balanced_sampler(scene, tmp_path, batch_sampler):
    model = ScriptedDetector({})
    dataset = coco_config(scene[0], metainfo=CLASSES, all_images=True)
    runner(
        tmp_path,
        model,
        train_dataloader=loader(dataset, "GroupBalancedSampler", batch_size=8) | dict(batch_sampler=batch_sampler),
        train_cfg=dict(by_epoch=True, max_epochs=2),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
        default_hooks=dict(checkpoint=None),
    ).train()
    assert model.steps == 8


def test_each_metric_writes_where_the_loop_that_runs_it_belongs(scene, tmp_path):
    def scoring(name):
        shared = Evaluator(PersonDetections())
        return runner(
            tmp_path / name,
            ScriptedDetector(scene[1]),
            **{f"{stage}_dataloader": loader(dataset_of(scene[0], indices=2)) for stage in ("val", "test")},
            **{f"{stage}_evaluator": shared for stage in ("val", "test")},
            **{f"{stage}_cfg": {} for stage in ("val", "test")},
        )

    first, second = scoring("first"), scoring("second")
    assert first.val_loop and first.test_loop and second.test_loop
    first.val()
    second.test()
    written = {str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("detections.json")}
    assert written == {"first/audit/iter_0", "second/audit"}


def test_show_dir_draws_each_image_in_original_pixels(tmp_path, no_page):
    from pi_mmdet.measures.scoring.scenes import make_scene
    from pi_mmdet.report.drawing import draw_scene

    boxes = [[20, 30, 50, 120], [150, 40, 60, 130]]
    images = [[{"bbox": box, "skin_tone": tone} for box, tone in zip(boxes, ("LS", "DS"), strict=True)], people("LS")]
    labels = write_coco(tmp_path, images, size=(320, 200))
    dataset = coco_config(labels, test_mode=True, pipeline=[*LOAD, dict(type="Resize", scale=(64, 64)), *PACK])
    hook = dict(type="SceneDrawingHook", out_dir=str(tmp_path / "shown"))
    run_test(tmp_path, ScriptedDetector({"0.png": [[20, 30, 70, 150, 0.875, 0]]}), dataset, hooks=[hook])

    assert sorted(path.name for path in (tmp_path / "shown").iterdir()) == ["0.png.drawn.jpg", "1.png.drawn.jpg"]
    scene = make_scene("0.png", boxes, ["LS", "DS"], [False, False], boxes[:1], [0.875])
    expected = io.BytesIO()
    draw_scene(Image.open(tmp_path / "images/0.png"), scene, ["LS", "DS"]).save(expected, "JPEG", quality=90)
    assert (tmp_path / "shown/0.png.drawn.jpg").read_bytes() == expected.getvalue()


@pytest.mark.parametrize(
    ("dataset", "metric", "message"),
    [
        ({}, dict(attribute="skin_colour"), "No attribute 'skin_colour'"),
        ({}, dict(by=["weather"]), "No attribute 'weather'"),
        ({}, dict(protocol="mine"), "protocol 'mine'"),
        ({}, dict(format_only=False), "no option format_only.*_delete_"),
        ({}, dict(groups="absent.csv"), "absent.csv"),
        ({}, dict(model_classes=("car", "bus")), "None of the model's classes"),
        (dict(test_mode=False), {}, "test_mode=True"),
        (dict(type="CocoDataset", metainfo=dict(classes=("person", "car"))), {}, "which index is a person"),
    ],
)
def test_bad_options_stop_the_run_before_any_inference(scene, tmp_path, dataset, metric, message):
    model = ScriptedDetector(scene[1])
    with pytest.raises(InputError, match=message):
        run_test(tmp_path, model, dataset_of(scene[0], **dataset), **metric)
    assert not model.seen


def test_another_splits_labels_and_unnamed_classes_are_refused(scene, tmp_path):
    labels, script = scene
    model = ScriptedDetector(script)
    other = write_coco(tmp_path, [people("LS", "DS")])
    with pytest.raises(InputError, match="1.png is not in .*labels.json"):
        run_test(tmp_path, model, dataset_of(labels, type="CocoDataset"), ann_file=str(other))
    assert not model.seen
    with pytest.raises(InputError, match="predicts class 1, but only 1 classes are named"):
        run_test(tmp_path, model, dataset_of(labels, metainfo=dict(classes=("person",))))
