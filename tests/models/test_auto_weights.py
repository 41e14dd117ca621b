import itertools
import math

import pytest
import torch
from mmengine.logging import MessageHub

from pi_mmdet import InputError
from pi_mmdet.plugins.heads import GroupWeights
from pi_mmdet.plugins.heads.auto import AutoRule
from pi_mmdet.plugins.heads.batch import NOBODY, WeightedBatch
from pi_mmdet.plugins.running import load_config, train
from tests.models.batches import NAMES, sample
from tests.models.test_weighted_heads import BOX, PERSON, hand_worked, logged

_runs = itertools.count()


@pytest.fixture(autouse=True)
def new_run():
    MessageHub.get_instance(f"auto_{next(_runs)}")


def step(weights, people, names=NAMES, training=True):
    """`people` has a group and the loss of each positive, for each person. Returns the weights that they were given."""
    image = sample([[0, 0, 1, 1]] * len(people), [names.index(group) for group, _ in people], names)
    batch = WeightedBatch(weights, [image.gt_instances], [image.metainfo])
    owners = torch.tensor([NOBODY, *(person for person, (_, own) in enumerate(people) for _ in own)])
    losses = torch.tensor([99.0, *(loss for _, own in people for loss in own)])
    batch.record(owners, losses, losses)
    factors = batch.factors(torch.arange(len(people))).tolist()
    batch.finish(training)
    return {group: factor for (group, _), factor in zip(people, factors, strict=True)}


def test_the_rule_by_hand():
    """Everyone's loss is (30 * 2 + 90 * 1) / 120 = 1.25. With 10 such people added, DS has 72.5 / 40."""
    weights = GroupWeights(dict(type="auto", strength=2))
    people = [("DS", [1, 3])] * 30 + [("LS", [1] * 7)] * 90 + [("unknown", [50]), ("LS", [])]
    assert step(weights, people) == {"DS": 1, "LS": 1, "unknown": 1}
    assert step(weights, people) == pytest.approx({"DS": (72.5 / 40 / 1.25) ** 2, "LS": 1, "unknown": 1})
    assert [logged("DS/person_loss"), logged("LS/person_loss"), logged("LS/weight")] == pytest.approx([2, 1, 1])


def test_a_weight_rises_to_its_bound_and_falls_back_as_the_losses_meet():
    weights = GroupWeights(dict(type="auto", max_weight=3, window=20))
    rising = [step(weights, [("DS", [4]), *[("LS", [1])] * 3])["DS"] for _ in range(30)]
    falling = [step(weights, [("DS", [1]), *[("LS", [1])] * 3])["DS"] for _ in range(150)]
    assert rising == sorted(rising) and (rising[0], rising[-1]) == (1, 3)
    assert falling == sorted(falling, reverse=True) and falling[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_weights_are_bounded_and_do_not_depend_on_the_scale_of_the_loss(seed):
    draws = torch.rand(4, 2, generator=torch.Generator().manual_seed(seed)) ** 4 * 1000
    rule = AutoRule(strength=10.0 ** (seed - 4))
    weights = rule.weights(dict(enumerate(draws.tolist())))
    assert min(weights.values()) == 1 and max(weights.values()) <= 5
    assert rule.weights({key: [1e3 * loss, people] for key, (loss, people) in enumerate(draws.tolist())}) == (
        pytest.approx(weights)
    )


def test_an_overflow_and_a_loss_outside_training_move_nothing():
    weights = GroupWeights("auto")
    step(weights, [("DS", [2]), ("LS", [1])])
    step(weights, [("DS", [math.inf]), ("LS", [1])])
    step(weights, [("DS", [9]), ("LS", [1])], training=False)
    assert weights.running.sums == {"DS": [2, 1], "LS": [1, 1]}


def test_a_group_that_only_a_later_dataset_names_is_weighted_too():
    weights = GroupWeights("auto")
    step(weights, [("DS", [1]), ("LS", [1])])
    given = [step(weights, [("MS", [5]), ("LS", [1])], ("MS", "LS"))["MS"] for _ in range(3)]
    assert given[-1] > 1 and logged("MS/person_loss") == pytest.approx(5)


def test_the_roi_head_measures_unweighted_losses_and_applies_the_weights():
    sums = {"DS": [900.0, 100.0], "LS": [900.0, 900.0]}
    MessageHub.get_current_instance().update_info("group_losses", sums)
    assert hand_worked(group_weights=dict(type="auto", window=2)) == hand_worked(group_weights={"DS": 5})
    # One of the two LS people has two RoIs.
    assert MessageHub.get_current_instance().get_info("group_losses") == {
        "DS": pytest.approx([450 + PERSON + BOX, 51]),
        "LS": pytest.approx([450 + 2 * (PERSON + BOX), 452]),
    }


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("automatic", 'or "auto"'),
        (dict(type="auto", DS=5), "no setting DS"),
        (dict(type="auto", max_weight=1), "above 1"),
        (dict(type="auto", strength="high"), "above 0"),
        (dict(type="auto", window=math.inf), "above 1"),
    ],
)
def test_meaningless_settings_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        GroupWeights(setting)


def test_one_group_is_refused():
    with pytest.raises(InputError, match="two or more groups"):
        step(GroupWeights("auto"), [("LS", [1])], ("LS", "unknown"))


@pytest.mark.slow
def test_the_running_losses_are_kept_on_resume_and_not_in_fine_tuning(config, tmp_path, capsys):
    def run(folder, steps, resume=False, **options):
        cfg = load_config(config, {"group_weights": "auto", "train_cfg.max_iters": steps, **options}, tmp_path / folder)
        del cfg.model.roi_head.group_weights
        return train(cfg, resume=resume, validate=False).message_hub.get_info("group_losses")["LS"][1]

    people = run("first", 3)
    assert "DS/weight: " in capsys.readouterr().out
    assert run("first", 4, resume=True) > people > run("second", 1, load_from=str(tmp_path / "first" / "iter_3.pth"))
    with pytest.raises(InputError, match="group_weights.type=auto, but the config has fixed"):
        run("first", 5, resume=True, group_weights={"DS": 5})
    with pytest.raises(InputError, match="group_weights.strength=4.0, but the config has 1"):
        run("first", 5, resume=True, group_weights={"type": "auto", "strength": 1})
