"""More people of the worst-served group, cut from training images and pasted into others."""

from pi_mmdet.core.errors import InputError
from pi_mmdet.fix.training.remedy import Settings, Target, TrainingRemedy, add_after_loading, datasets_in


def paste(config: Settings, target: Target) -> None:
    from pi_mmdet.plugins.data import GroupedDataset
    from pi_mmdet.plugins.data.pasting import donors_in
    from pi_mmdet.study.planning.data import build_dataset

    target.require_in_training()
    sources = [
        settings
        for settings in datasets_in(config["train_dataloader"]["dataset"])
        if isinstance(dataset := build_dataset(settings), GroupedDataset) and donors_in(dataset, target.group)
    ]
    if not sources:
        raise InputError(f"Each {target.group} person in the training images touches another box and has no mask.")
    for settings in sources:
        add_after_loading(settings, {"type": "PasteGroup", "group": target.group})


REMEDY = TrainingRemedy("paste", "Pasting in more people of {group}", paste)
