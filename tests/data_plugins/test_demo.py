import pandas as pd
import pytest
import torch
from mmengine.config import Config

import pi_mmdet
from pi_mmdet.cli import main
from pi_mmdet.cli.demo import plant_and_fix
from pi_mmdet.plugins.data import GroupBalancedSampler
from pi_mmdet.plugins.running import CheckedRunner, load_config
from pi_mmdet.plugins.running import test as score_checkpoint


def test_the_demo_learns_reports_and_reruns(tmp_path, capsys):
    out = tmp_path / "demo"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    quick = ["demo", "--out", str(out), "--train-images", "24", "--val-images", "8"]
    assert main([*quick, "--iters", "1"]) == 0
    assert main([*quick, "--iters", "80"]) == 0

    printed = capsys.readouterr().out
    result = pi_mmdet.AuditResult.load(out / "audit/audit.json")
    assert result.settings.synthetic
    assert repr(result) in printed
    assert str(out / "report.html") in printed
    assert "synthetic" in (out / "report.html").read_text().lower()
    assert (out / "notes.txt").read_text() == "mine"
    # The model sees the scenes at 0.4 of their size, so boxes that were not scaled back would score 0.
    figures = pd.read_csv(out / "audit/results.csv", index_col=["slice", "group", "metric"])["value"]
    assert figures["all", "all", "AP50"] > 0.3

    options = {"test_dataloader.dataset.data_root": str(out / "data"), "test_dataloader.dataset.cache": False}
    config = load_config("faster_rcnn_small_synthetic", {**options, "test_evaluator.gallery": 0}, tmp_path / "again")
    assert score_checkpoint(config, out / "training/model.pth")["inequity/LS/AP"] == pytest.approx(
        figures["all", "LS", "AP"]
    )
    assert "label_source" not in torch.load(out / "training/model.pth")["meta"]["dataset_meta"]

    plant_and_fix(out, images=12, seed=0)
    trials = pd.read_csv(out / "fix/trials.csv")
    assert set(trials["group"]) == {"normal", "underexposed", "all"} and trials["synthetic"].all()


@pytest.mark.parametrize("name", ["report.html", "audit", "data"])
def test_the_demo_leaves_another_runs_files_alone(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "not from an earlier demo" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_balanced_config_changes_only_the_sampler(streets, monkeypatch):
    monkeypatch.setenv("BDD100K_ROOT", str(streets))
    plain, balanced = (load_config(f"faster_rcnn_r50_fpn_bdd{end}", work_dir="unused") for end in ("", "_balanced"))
    balanced.train_dataloader.update(num_workers=0, dataset=dict(cache=False))
    loader = CheckedRunner.build_dataloader(balanced.train_dataloader, seed=0)
    assert isinstance(loader.batch_sampler.sampler, GroupBalancedSampler)
    assert len(next(iter(loader))["inputs"]) == 8
    assert Config(balanced.to_dict() | {"train_dataloader": plain.train_dataloader}).to_dict() == plain.to_dict()
