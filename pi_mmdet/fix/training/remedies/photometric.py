"""Random brightness, contrast and saturation, for everyone.

MMDetection's PhotoMetricDistortion would also swap the colour channels, and leave floats that are not clipped, which
later steps such as YOLOXHSVRandomAug cannot take.
"""

from pi_mmdet.fix.training.remedy import Settings, Target, TrainingRemedy, add_after_loading, datasets_in

_FACTORS = {"Brightness": (0.3, 1.5), "Contrast": (0.6, 1.4), "Color": (0.5, 1.5)}


def vary_light(config: Settings, target: Target) -> None:
    for dataset in datasets_in(config["train_dataloader"]["dataset"]):
        steps = ({"type": name, "prob": 0.5, "min_mag": low, "max_mag": high} for name, (low, high) in _FACTORS.items())
        add_after_loading(dataset, *steps)


REMEDY = TrainingRemedy("photometric", "Photometric augmentation", vary_light)
