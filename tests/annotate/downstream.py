"""The commands on either side of labelling, on Penn-Fudan's real photos."""

import subprocess
import sys

import pandas as pd

from pi_mmdet.cli import main


def prepare_penn_fudan(real_data, out, people):
    data = real_data / "pennfudan"
    options = ["--images", str(data / "images"), "--out", str(out), "--sample", str(people)]
    assert main(["annotate", "prepare", str(data / "val.json"), *options]) == 0
    return out


def audit_by_agreement(real_data, groups, out):
    """The people that the audit counts in each slice and group. Its detector finds nobody."""
    (out.parent / "nothing.json").write_text("[]")
    files = [str(real_data / "pennfudan" / "val.json"), str(out.parent / "nothing.json")]
    assert (
        main(["audit", *files, "--groups", str(groups), "--by", "agreement", "--resamples", "0", "--out", str(out)])
        == 0
    )
    results = pd.read_csv(out / "results.csv")
    return results[results["metric"] == "AR"].set_index(["slice", "group"])["people"]


def train_a_step(real_data, groups, work_dir, environment):
    """Return the log of one step in which DS weighs 5."""
    data = real_data / "pennfudan"
    options = {
        "train_cfg.max_iters": 1,
        "default_hooks.logger.interval": 1,
        "randomness.seed": 0,
        "model.backbone.init_cfg": None,
        "model.roi_head.group_weights.DS": 5,
        "train_dataloader.dataset.ann_file": data / "val.json",
        "train_dataloader.dataset.data_prefix.img": data / "images",
        "train_dataloader.dataset.groups": groups,
        "train_dataloader.dataset.cache": False,
    }
    command = ["train", "pi_mmdet::faster_rcnn_small.py", "--work-dir", str(work_dir), "--no-validate", "--cfg-options"]
    command += [f"{name}={value}" for name, value in options.items()]
    done = subprocess.run([sys.executable, "-m", "pi_mmdet", *command], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
