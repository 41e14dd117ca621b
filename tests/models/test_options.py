"""The one rule for `val_` options, which `pi-mmdet test` and studies share."""

import pytest

from pi_mmdet import InputError
from pi_mmdet.plugins.running.configuration import refuse_validation_only


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"val_evaluator.protocol": "shared-images"}, "test_evaluator.protocol"),
        ({"val_evaluator.protocol": "shared-images", "test_evaluator.resamples": 0}, "test_evaluator.protocol"),
        ({"val_dataloader": {"dataset": {"split": "train"}}}, "test_dataloader.dataset.split"),
        ({"val_dataloader.dataset.attribute": None}, "test_dataloader.dataset.attribute"),
    ],
)
def test_an_option_that_the_scores_would_ignore_is_refused(options, wanted):
    with pytest.raises(InputError, match=f"Set {wanted} "):
        refuse_validation_only(options)


@pytest.mark.parametrize(
    "options",
    [
        {"val_evaluator.protocol": "shared-images", "test_evaluator": {"protocol": "shared-images"}},
        {"val_evaluator": None, "val_dataloader": None, "val_cfg": None},
        {"val_dataloader.num_workers": 0},
    ],
)
def test_other_options_are_accepted(options):
    refuse_validation_only(options)
