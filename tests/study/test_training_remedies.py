import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from mmengine.config import Config
from PIL import Image

from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.fix.training.options import TrainingOptions
from pi_mmdet.fix.training.remedies import TRAINING_REMEDIES
from pi_mmdet.fix.training.running import export, train_remedies
from pi_mmdet.plugins import running
from pi_mmdet.study.execution import steps
from tests.study.support import plan_of

REMEDIES = {remedy.name: remedy for remedy in TRAINING_REMEDIES}


@pytest.fixture
def start(study):
    from mmdet.registry import MODELS
    from mmengine.registry import DefaultScope

    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(running.load_config("model.py").model)
    torch.save({"state_dict": model.state_dict()}, "start.pth")
    return model.state_dict()


@pytest.fixture
def untrained(monkeypatch):
    """Each job ends at once, and leaves an empty checkpoint."""
    monkeypatch.setattr(steps, "perform", lambda job: Path(job.checkpoints[-1]).touch())


def tried(names=REMEDIES, config="model.py", attribute="skin_tone", group="DS", judged=None, **options):
    trained = train_remedies(
        config,
        "start.pth",
        [REMEDIES[name] for name in names],
        attribute=attribute,
        group=group,
        judged=judged or sorted(Path("data").rglob("*val*.jpg")),
        work_dir=Path("work"),
        options=TrainingOptions(**options),
    )
    return {each.name: each for each in trained}


def with_settings(text):
    Path("mine.py").write_text(f'_base_ = "./model.py"\n{text}')
    return "mine.py"


def weights_of(trained):
    return torch.load(trained.checkpoint, weights_only=False)["state_dict"]


def test_each_remedy_trains_other_weights_than_plain_training_and_can_be_taken_away(start, in_one_process):
    trained = tried(["paste", "balanced_sampling", "weights/alpha=10", "head", "photometric"], train_steps=5)
    assert {each.reason for each in trained.values()} == {""}
    weights = {name: weights_of(each) for name, each in trained.items()}
    last_layer = "roi_head.bbox_head.fc_cls.weight"
    assert len({each[last_layer].numpy().tobytes() for each in (start, *weights.values())}) == 7

    def moved(name):
        return {key.split(".")[0] for key, value in weights[name].items() if not torch.equal(value, start[key])}

    assert moved("head") == {"rpn_head", "roi_head"}
    assert moved("plain") == {"backbone", "neck", "rpn_head", "roi_head"}
    assert all(job.done for job in plan_of("work/study.py").jobs(["changes"]) if job.kind == "training")

    export(trained["paste"].config, trained["paste"].checkpoint, Path("out"))
    shutil.rmtree("work")
    Path("out").rename("moved")
    config = running.load_config("moved/paste.py", {"test_evaluator.resamples": 0})
    assert torch.equal(
        torch.load(config.load_from, weights_only=False)["state_dict"][last_layer], weights["paste"][last_layer]
    )
    assert "inequity/DS/AP50" in running.test(config)


def test_a_killed_training_resumes_and_nothing_is_trained_twice(start, in_one_process, monkeypatch):
    taken = []

    def step(hook, runner, *args, **kwargs):
        taken.append(runner.iter)
        if taken == [0, 1, 2, 0, 1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(steps.JobProgressHook, "after_train_iter", step)
    with pytest.raises(KeyboardInterrupt):
        tried(["head"], train_steps=3)
    trained = tried(["head"], train_steps=3)
    assert trained == tried(["head"], train_steps=3)
    assert taken == [0, 1, 2, 0, 1, 1, 2]
    assert all(
        torch.equal(value, start[key]) for key, value in weights_of(trained["head"]).items() if "head" not in key
    )


def test_all_have_the_steps_and_the_seed_of_their_control(start, in_one_process, untrained):
    by_epoch = """train_cfg = dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=3)
train_dataloader = dict(batch_size=2, sampler=dict(type="DefaultSampler"))
group_weights = dict(LS=2, DS=3)"""
    trained = tried(config=with_settings(by_epoch), train_seeds=2)
    assert len(trained) == 2 * (1 + len(REMEDIES))
    assert [name for name, each in trained.items() if each.reason] == [
        f"weights/alpha=3,seed={seed}" for seed in (0, 1)
    ]
    assert trained["head,seed=1"].control == "plain,seed=1"
    assert len({each.checkpoint for each in trained.values() if not each.reason}) == len(trained) - 2
    # 3 epochs of 12 images in batches of 2 are 18 steps.
    assert {each.checkpoint.name for each in trained.values() if not each.reason} == {"iter_9.pth"}
    assert Config.fromfile(trained["weights/alpha=5,seed=0"].config).model.roi_head.group_weights == dict(LS=2, DS=5)


@pytest.mark.parametrize(
    ("attribute", "group", "reason"),
    [("occluded", "true", ""), ("skin_tone", "V", "Nobody in the training set"), ("site", "A", "no groups by site")],
)
def test_any_attribute_makes_the_groups_or_the_reason_is_given(
    start, in_one_process, untrained, attribute, group, reason
):
    trained = tried(["weights/alpha=2", "head", "photometric"], attribute=attribute, group=group)
    assert [bool(each.checkpoint) for each in trained.values()] == [True, not reason, not reason, True]
    assert reason in trained["head"].reason
    if not reason:
        config = Config.fromfile(trained["weights/alpha=2"].config)
        assert (config.train_dataloader.dataset.attribute, config.model.roi_head.group_weights) == (
            attribute,
            {group: 2},
        )


def test_a_training_that_fails_says_why(start, in_one_process):
    Path("start.pth").write_bytes(b"PK")
    assert "not a whole checkpoint" in tried([])["plain"].reason


@pytest.mark.parametrize("copy", ["the file", "renamed", "resized"])
def test_training_never_sees_an_image_that_judges(start, copy):
    image = next(Path("data").rglob("*train-00003.jpg"))
    if copy == "renamed":
        image = Path(shutil.copy(image, "other.jpg"))
    elif copy == "resized":
        Image.open(image).resize((320, 180)).save(image := Path(image.stem + ".png"))
    with pytest.raises(InputError, match="trains on 1 of the 2 images"):
        tried(judged=[next(Path("data").rglob("*val*.jpg")), image])
    assert not Path("work/trainings").exists()


def test_another_picture_of_the_same_name_may_judge(start, in_one_process, untrained):
    namesake = shutil.copy(next(Path("data").rglob("*val*.jpg")), "synthetic-train-00003.jpg")
    assert tried([], judged=[Path(namesake)])["plain"].checkpoint


def fix(*flags, labels="val", model="model.py"):
    files = [f"data/labels/bdd100k_labels_images_{labels}.json", "--groups", f"data/groups/{labels}.csv"]
    run = ["--model", model, "--checkpoint", "start.pth", "--images", f"data/images/100k/{labels}"]
    return main(["fix", *files, *run, "--out", "out", "--assume", "detector-is-poor", *flags])


def test_the_command_judges_each_training_against_the_plain_one_and_gives_the_reason_for_the_rest(
    start, in_one_process
):
    config = with_settings('train_dataloader = dict(sampler=dict(type="GroupBalancedSampler"))')
    assert fix("--train", "--remedies", "balanced_sampling,weights/alpha=5", "--resamples", "200", model=config) == 0
    trials = pd.read_csv("out/trials.csv").query("worst_served").set_index("remedy")
    assert trials["after"].notna().to_dict() == {"plain": True, "balanced_sampling": False, "weights/alpha=5": True}
    assert trials["over_plain_training"].notna().tolist() == [False, False, True]
    assert "balances the groups already" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "given", "message"),
    [
        (["--train"], dict(labels="train"), "trains on 12 of the 12 images"),
        (["--train"], dict(model="torchvision://ssd300_vgg16"), "needs an MMDetection config"),
        (["--train"], dict(model="faster_rcnn_r50_fpn_coco.py"), "has none"),
        (["--train", "--train-executor", "gpus=2"], {}, "unknown field `gpus`"),
        (["--train", "--train-steps", "0"], {}, "out of range"),
        (["--train-seeds", "2"], {}, "Add --train"),
        (["--remedies", "paste"], {}, "Add --train"),
    ],
)
def test_a_mistake_stops_the_command_before_any_remedy_is_tried(study, capsys, flags, given, message):
    Path("start.pth").touch()
    assert fix(*flags, **given) == 2
    assert message in capsys.readouterr().err
