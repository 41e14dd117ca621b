import os
import re
import shutil
import socket
from contextlib import nullcontext
from pathlib import Path

import pytest

from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.study.planning.digests import FileDigests
from pi_mmdet.study.running import load_design
from tests.study.support import inherit, plan_of

ONE_TRAINING = {"seeds": [0], "models.weighted.grid.alpha.values": [1], "outputs.trade_off": None}


def keys(options=None, work_dir="work"):
    """The training's key, and that of the pass over its last checkpoint."""
    return [
        job.folder.name for job in plan_of(options=ONE_TRAINING | (options or {}), work_dir=work_dir).jobs(["scores"])
    ]


def redone(before, after):
    return "training" if before[0] != after[0] else "inference" if before[1] != after[1] else "nothing"


def test_top_level_weights_are_keyed_as_the_heads_own_are(study):
    top_level = {"models.weighted.grid.alpha.option": "group_weights.DS"}
    assert keys(top_level) == keys()
    heavier = {"models.weighted.grid.alpha.values": [5], "outputs.curve": None}
    assert redone(keys(), keys(top_level | heavier)) == "training"


def test_outputs_share_their_jobs(study):
    plan = plan_of()
    assert plan.jobs(["scores"]) == plan.jobs(["trade_off"])
    kinds = [job.kind for job in plan.jobs(plan.needs)]
    # The curve adds one earlier checkpoint for each seed of one model.
    assert (kinds.count("training"), kinds.count("inference")) == (4, 6)
    assert [job.config["randomness"]["seed"] for job in plan.jobs(["scores"])[::2]] == [0, 1, 0, 1]


def test_an_edit_of_the_config_redoes_only_what_it_touches(study):
    shutil.copytree("data", "moved")
    before = keys()
    edits = [
        ("nothing", {"audit.resamples": 50, "models.weighted.label": "New", "options.log_level": "WARNING"}),
        ("nothing", {"options.train_dataloader.num_workers": 4, "options.default_hooks.logger.interval": 1}),
        ("nothing", {f"options.{part}_dataloader.dataset.data_root": "moved" for part in ("train", "val", "test")}),
        ("nothing", {"models.weighted.grid.alpha.values": [1.0], "executor.parallel": 3}),
        ("inference", {"splits.val.split": "train"}),
        ("inference", {"options.model.test_cfg.rcnn.score_thr": 0.2}),
        ("training", {"options.optim_wrapper.optimizer.lr": 0.1}),
        ("training", {"seeds": [3]}),
        # A batch_size is for each device, so two of them double the batch.
        ("training", {"executor.devices": 2}),
    ]
    assert [(redone(before, keys(edit)), edit) for _, edit in edits] == edits
    assert keys(work_dir="elsewhere") == before


def test_devices_that_share_one_total_batch_do_the_same_training(study):
    loader = {"batch_size": None, "batch_sampler": {"type": "TotalBatchSampler", "total": 8}}
    options = {"options.train_dataloader": loader}
    assert keys(options) == keys(options | {"executor.devices": 4})


def test_an_edit_of_a_file_redoes_only_what_it_touches(study):
    Path("start.pth").write_bytes(b"first")
    options = {"options.load_from": "start.pth"}

    def after(path, change):
        before = keys(options)
        path.write_bytes(change(path.read_bytes()))
        return redone(before, keys(options))

    def regroup(content):
        return content.replace(b",LS", b",DS", 1)

    images = {split: sorted(Path("data/images/100k", split).iterdir()) for split in ("train", "val")}
    assert after(Path("data/groups/val.csv"), regroup) == "nothing"
    assert after(images["val"][0], lambda content: content) == "nothing"
    assert after(images["val"][0], lambda _: images["val"][1].read_bytes()) == "inference"
    assert after(Path("data/groups/train.csv"), regroup) == "training"
    assert after(images["train"][0], lambda _: images["train"][1].read_bytes()) == "training"
    assert after(Path("start.pth"), lambda _: b"other") == "training"


def test_a_file_changed_in_place_with_its_old_size_and_date_is_hashed_again(tmp_path):
    file, digests = tmp_path / "image", FileDigests(tmp_path / "digests.json")
    file.write_bytes(b"abc")
    status, first = file.stat(), digests.of(file)
    assert first.startswith("ba7816bf")
    digests.save()
    while file.stat().st_ctime_ns == status.st_ctime_ns:
        file.write_bytes(b"abd")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert FileDigests(tmp_path / "digests.json").of(file) != first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 3", "unknown field `seed`"),
        ("seeds = [1, 1]", "repeats a seed"),
        ("outputs = dict(scores=dict(type='table'))", "outputs.scores: .*'table'"),
        ("outputs = dict(scores=dict(models=['weighted/alpha=2']))", "no model 'weighted/alpha=2'.*weighted/alpha=5"),
        ("outputs = dict(scores=dict(split='test'))", "no split 'test'"),
        ("outputs = dict(scores=dict(slices=['night']))", "not a slice"),
        ("outputs = dict(curve=dict(model='weighted'))", "is a grid"),
        ("outputs = {'../x': dict(type='scores', models=['weighted'])}", "only letters"),
        ("models = dict(weighted=dict(checkpoint='a.pth'))", "train=False"),
        ("models = dict(weighted=dict(config='absent.py'))", "models.weighted: .*absent.py"),
        ("options = {'optim_wraper.optimizer.lr': 1}", "would change nothing"),
        ("options = {'model.roi_head.group_weight.DS': 2}", "group_weight"),
        ("options = {'group_weights': 'auto'}", "only one can be used"),
        ("audit = dict(protocol='mine')", "protocol"),
        ("splits = dict(val=dict(skip_uncounted=True)); outputs = dict(scores=dict(everyone=True))", "every image"),
        ("splits = dict(val=dict(data_root='absent'))", "Table 6: .*absent"),
        ("outputs = dict(scores=dict(metrics=['AP', 'AP', 'AP75']))", "`metrics` repeats AP"),
        ("outputs = dict(scores=dict(metrics=['mAP']))", "cannot show 'mAP'. Choose from: AP, AP50"),
        ("models = dict(weighted=dict(grid=dict(alpha=dict(values=[1, 5, 5.0]))))", "repeats weighted/alpha=5"),
        (
            "models = dict(weighted=dict(grid=dict(b=dict(option='model.roi_head.group_weights.DS', values=[2]))))",
            "repeats model.roi_head",
        ),
        (
            "published = dict(credit='', tables=dict(scores=dict(columns=['LS/AP', 'DS/AP'], rows=dict(a=['1']))))",
            "published.tables.scores: .*'a'",
        ),
        ("train_cfg = dict(max_iters=2)", "options.train_cfg"),
        ("options = {'randomness.seed': 3}", "`seeds`"),
        ("options = {'val_dataloader.dataset.split': 'train'}", "Set test_dataloader"),
        ("options = {'test_dataloader.dataset': None}", "models.weighted: "),
        ("options = {'randomness': 3}", "models.weighted: "),
        ("options = {'model.neck.out_channels': -1}", "models.weighted: .*negative"),
        ("options = {'train_dataloader.dataset.pipeline.3.prob': 2.0}", "cannot be built"),
        ("splits = dict(val=dict(data_prefix='images'))", "cannot be built"),
        (
            "options = {'test_dataloader.dataset.ann_file': 'labels/bdd100k_labels_images_val.json',\n"
            "    'val_dataloader.dataset.ann_file': 'labels/bdd100k_labels_images_val.json'}\n"
            "splits = dict(train=dict(split='train')); outputs = dict(scores=dict(split='train'))",
            "splits.train .* ann_file",
        ),
    ],
)
def test_a_mistake_stops_the_study_before_any_job(study, capsys, text, message):
    assert main(["study", inherit(text), "--work-dir", "work"]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not Path("work/trainings").exists()


def test_the_command_line_has_the_last_word_however_the_config_spells_an_option(study):
    both_ways = {"train_cfg": {"val_interval": 9}, "train_cfg.max_iters": 6}
    for text, key in (
        ("options = {}", "options"),
        ("models = dict(weighted=dict(options={}))", "models.weighted.options"),
    ):
        plan = plan_of(inherit(text.format(both_ways)), ONE_TRAINING | {f"{key}.train_cfg.max_iters": 8})
        loop = plan.jobs(["scores"])[0].config["train_cfg"]
        assert (loop["max_iters"], loop["val_interval"]) == (8, 9)


def test_a_model_that_reads_its_own_tensors_as_it_is_built_can_be_planned(study):
    swin = {"_delete_": True, "type": "SwinTransformer", "embed_dims": 16, "depths": [1] * 4, "num_heads": [1] * 4}
    Path("swin.py").write_text(f'_base_ = "./model.py"\nmodel = dict(backbone={swin})')
    plan = plan_of(options=ONE_TRAINING | {"models.weighted.config": "swin.py"})
    assert plan.jobs(["scores"])[0].disk_bytes > 1e6


@pytest.mark.parametrize(
    ("second", "output", "message"),
    [
        ('config="other.py"', 'models=["second"]', "other.py's test_dataloader"),
        ('config="other.py"', 'models=["second"], split="test"', None),
        ('config="other.py"', 'models=["weighted", "second"], split="test"', "different labels or audit options"),
        (
            'config="model.py", train=False, checkpoint="hf://owner/model", '
            'grid=dict(lr=dict(option="optim_wrapper.optimizer.lr", values=[1, 2]))',
            'models=["second"]',
            "second/lr=1 and second/lr=2 would show one result",
        ),
    ],
)
def test_rows_that_would_not_be_what_they_seem_stop_the_study(study, second, output, message):
    Path("other.py").write_text('_base_ = "./model.py"\ntest_dataloader = dict(dataset=dict(split="train"))')
    config = inherit(f"""
        splits = dict(test={{}})
        models = dict(second=dict({second}))
        outputs = dict(scores=dict({output}), trade_off=None, curve=None)
    """)
    with pytest.raises(InputError, match=message) if message else nullcontext():
        assert plan_of(config).jobs(["scores"])


def test_a_slice_that_cannot_be_scored_gives_the_true_reason(study):
    (data,) = plan_of(options=ONE_TRAINING | {"outputs.curve": None}).data_sets
    assert "makes the groups" in data.lacks("skin_tone=LS")
    assert "time_of_day" in data.lacks("time_of_dya=night")


def test_only_takes_a_key_or_a_title(study, capsys):
    assert load_design("study.py").output_names(["curve", "table 6"]) == ["scores", "curve"]
    assert main(["study", "study.py", "--only", "table7"]) == 2
    assert "Choose from: scores, trade_off, curve" in capsys.readouterr().err


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PI_MMDET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a dry run must download nothing"))


def test_the_dry_run_of_the_paper_lists_everything_and_warns_of_what_the_data_lacks(
    real_data, offline, monkeypatch, capsys
):
    monkeypatch.setenv("BDD100K_ROOT", str(real_data / "bdd100k"))
    assert main(["study", "configs/studies/paper.py", "--dry-run"]) == 0
    printed, warned = capsys.readouterr()
    for name in (*(f"Table {number}" for number in range(1, 10)), "Figure 4", "Figure 5", "GB"):
        assert name in printed
    assert re.search(r"Table 6 .* 50 trainings \(0 done\), 50 passes", printed)
    assert re.findall(r"(Table \d) cannot .*'occluded'", warned) == ["Table 5", "Table 9"]
    assert "models.mask_rcnn_r50_c4.checkpoint=FILE" in warned
    assert not Path("work_dirs").exists()


def test_the_published_figures_fit_the_papers_rows_and_its_own_averages():
    design = load_design("studies/paper")
    tables = design.study.published.tables
    assert list(tables) == [f"table{number}" for number in range(1, 10)]
    for name, table in tables.items():
        output = design.study.outputs[name]
        rows = getattr(output, "splits", None) or (output.slices if len(output.slices) > 1 else None)
        assert [row for row in table.rows if row != "average"] == list(
            rows or [variant.name for variant in design.variants_of(output)]
        )
        if "average" in table.rows:
            *models, average = ([float(figure) for figure in row] for row in table.rows.values())
            assert [sum(column) / 8 for column in zip(*models, strict=True)] == pytest.approx(average, abs=0.11)


def test_a_shipped_study_is_named_and_inherited_from_anywhere(offline, capsys):
    Path("mine.py").write_text('_base_ = "pi_mmdet::studies/synthetic.py"\nseeds = [7]\n')
    small = ["--dry-run", "--cfg-options", "synthetic_data.train_images=8", "synthetic_data.val_images=8"]
    assert main(["study", "mine.py", *small]) == 0
    assert "In all: 8 trainings" in capsys.readouterr().out
    assert main(["study", "synthetic", *small]) == 0
    assert "In all: 24 trainings" in capsys.readouterr().out
    assert load_design("mine.py").study.published is None
    assert not Path("work_dirs").exists()
